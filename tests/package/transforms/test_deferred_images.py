"""In a worker, `Image.open` decodes nothing, and code can tell no difference from Pillow's image."""

import copy
import inspect
import io
import pickle
import random
import warnings

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageOps, JpegImagePlugin
from support import generated_images, picture
from support.hazards import Calls
from support.workers import counting_pillows_decodes, in_worker

import forkless
from forkless._transforms.deferred import Deferred

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def encoded(mode="RGB", format="JPEG", orientation=None, **options):
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][0x112] = orientation
    picture(37, 45).convert(mode).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deferred")
    contents = {"plain.jpg": encoded(dpi=(30, 30)), "turned.jpg": encoded(orientation=6)}
    contents |= {"grey.jpg": encoded("L"), "progressive.jpg": encoded(progressive=True)}
    contents |= {f"{mode}.png": encoded(mode, "PNG") for mode in ("RGB", "L", "P", "LA", "RGBA")}
    contents["turned.png"] = encoded(format="PNG", orientation=5)
    for name, data in contents.items():
        (folder / name).write_bytes(data)
    return folder


def after_its_file_is_closed(path):
    with open(path, "rb") as file:
        return Image.open(file).convert("RGB")


def after_a_with_block(path):
    with Image.open(path) as image:
        image.convert("L")
    return image


WAYS = {
    "opened": Image.open,
    "bytes": lambda path: Image.open(io.BytesIO(path.read_bytes())),
    "closed": after_its_file_is_closed,
    "with": after_a_with_block,
    "grey": lambda path: Image.open(path).convert("L"),
    "upright": lambda path: ImageOps.exif_transpose(Image.open(path)).convert("RGB"),
    "changed": lambda path: (
        Image.open(path).convert("RGB").crop((3, 2, 40, 33)).resize((30, 24), 2).transpose(0)
    ),
    "array": lambda path: Image.fromarray(np.array(Image.open(path).convert("RGB"))),
}
MASK = Image.new("L", (4, 4), 99)
# For the methods that need arguments. Each is also called with none.
ARGUMENTS = {
    "alpha_composite": [(Image.new("RGBA", (4, 4)),)],
    "convert": [("RGB",), ("L",), ("1",), ("HSV",), ("nothing",), ("L", (1, 0, 0, 0))],
    "crop": [((1, 2, 20, 21),), ((-3, 0, 99, 9),), ((0.4, 1.6, 9.5, 9),), ((5, 5, 2, 2),)],
    "draft": [("L", (8, 8))],
    "effect_spread": [(0,)],
    "filter": [(ImageFilter.SHARPEN,)],
    "frombytes": [(bytes(9000),)],
    "getchannel": [(0,)],
    "getpixel": [((3, 4),)],
    "paste": [(7, (1, 1, 5, 5), MASK)],
    "point": [(lambda value: value // 2,)],
    "putalpha": [(9,)],
    "putdata": [([1, 2, 3],)],
    "putpalette": [(bytes(range(256)) * 3,)],
    "putpixel": [((1, 1), 5)],
    "reduce": [(2,)],
    "remap_palette": [([1, 0],)],
    "resize": [((11, 50), at) for at in (None, 0, 1, 2, 3, 4, 99)] + [((0, 3),), ([9, 9],)],
    "rotate": [(33,)],
    "seek": [(0,), (1,)],
    "thumbnail": [((9, 9),)],
    "transform": [((9, 9), Image.Transform.AFFINE, (1, 0.2, 0, 0, 1, 0))],
    "transpose": [(at,) for at in range(8)],
}
# They open a window, or give an address.
UNCOMPARED = {"show", "toqimage", "toqpixmap", "getim", "fp", "im", "png", "load_read", "load_end"}


def saved(image):
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def pasted(image):
    (canvas := Image.new("RGB", (50, 50))).paste(image, (2, 2))
    return canvas


USES = {
    "array": np.array,
    "floats": lambda image: np.asarray(image, np.float32),
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda image: pickle.loads(pickle.dumps(image)),
    "equal": lambda image: (image == image.copy(), image == image, image != 3),
    "repr": lambda image: repr(image).split(" at ")[0],
    "classes": lambda image: (
        type(image).__name__,
        isinstance(image, JpegImagePlugin.JpegImageFile),
    ),
    "hash": hash,
    "attributes": lambda image: (hasattr(image, "shape"), sorted(vars(image))),
    "assigning": lambda image: setattr(image, "info", {"a": 1}),
    "drawing": lambda image: ImageDraw.Draw(image).line((0, 0, 9, 9), 200),
    "mirror": ImageOps.mirror,
    "upright": ImageOps.exif_transpose,
    "upright in place": lambda image: ImageOps.exif_transpose(image, in_place=True),
    "saved": saved,
    "pasted": pasted,
    "a part, then a change": lambda image: (image.crop((0, 0, 5, 5)), image.putpixel((0, 0), 1)),
    "many parts": lambda image: [np.array(image.crop((at, 0, 20, 9))) for at in range(5)],
}


def describe(value):
    if isinstance(value, Image.Image):
        try:
            pixels = np.array(value).tobytes(), value.tobytes()
        except Exception as error:
            return type(error)
        return pixels, type(value), value.mode, value.size, value.info, value.getpalette()
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes(), value.flags.writeable
    if type(value).__name__ == "PixelAccess":
        return value[1, 1]
    if isinstance(value, list | tuple) or type(value).__name__ == "ImagingCore":
        return [describe(item) for item in value]
    return value.tobytes() if type(value).__name__ == "ImagePalette" else value


def outcome(use, make):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            image = make()
            return describe(use(image)), describe(image)
    except Exception as error:
        return type(error), str(error).split(" at 0x")[0].split(" <_io")[0]


def every_use(image):
    uses = dict(USES)
    for name in (name for name in dir(image) if name[0] != "_" and name not in UNCOMPARED):
        if not inspect.ismethod(getattr(image, name)):
            uses[name] = lambda image, name=name: getattr(image, name)
            continue
        for at, given in enumerate([(), *ARGUMENTS.get(name, [])]):
            uses[f"{name} {at}"] = lambda image, name=name, given=given: getattr(image, name)(
                *given
            )
    return uses


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.sampled(2)
def test_every_public_method_gives_what_pillows_own_image_does(files, way):
    for path in sorted(files.iterdir()):

        def make(path=path):
            return WAYS[way](path)

        uses = every_use(make())
        assert len(uses) > 100
        assert in_worker(lambda: isinstance(make(), Deferred)), path
        ours = in_worker(lambda uses=uses: {name: outcome(uses[name], make) for name in uses})
        for name, use in uses.items():
            assert ours[name] == outcome(use, make), (path.name, name)


def test_pillow_decodes_nothing_for_the_pixels_of_a_crop(files, monkeypatch):
    def load():
        return [
            np.array(WAYS[way](path)) for way in ("upright", "changed") for path in files.iterdir()
        ]

    with counting_pillows_decodes(monkeypatch) as decoded:
        in_worker(load)
        assert not decoded
        load()
        assert len(decoded) == 20


def steps_of_loading(data):
    """What each of the user's lines gives or raises."""
    done = []
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            image = Image.open(io.BytesIO(data))
            done.append((image.size, image.mode))
            image = image.convert("RGB")
            done.append("converted")
            if image.width * image.height < 1 << 20:
                done.append(np.array(image).tobytes())
    except Exception as error:
        done.append(type(error))
    return done


def damaged(rng, data):
    data, at = bytearray(data), rng.randrange(len(data))
    how = rng.choice(["cut", "drop", "marker", "byte", "byte", "byte"])
    if how == "cut":
        del data[at:]
    elif how == "drop":
        del data[at : at + rng.choice([1, 2, 20])]
    else:
        data[at : at + 1] = [rng.randrange(256)] if how == "byte" else [255, rng.randrange(256)]
    return bytes(data)


def test_a_damaged_file_fails_at_the_same_line_and_with_the_same_error(files, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1 << 20)
    rng, sound = random.Random(0), [path.read_bytes() for path in sorted(files.glob("*.jpg"))]
    sound += [encoded(restart_marker_blocks=2), encoded(subsampling=0), encoded(format="PNG")]
    cases = [damaged(rng, rng.choice(sound)) for _ in range(4000)]
    cases += [generated_images.png(np.random.default_rng(seed))[0] for seed in range(200)]
    ours = in_worker(lambda: [steps_of_loading(data) for data in cases])
    assert sum(forkless._native.Encoded.of_bytes(data) is not None for data in cases) > 1000
    for at, data in enumerate(cases):
        assert ours[at] == steps_of_loading(data), at


def test_paths_that_cannot_be_read_give_pillows_errors(files, tmp_path, monkeypatch):
    (tmp_path / "text.jpg").write_text("no picture")
    for path in (tmp_path / "absent.jpg", tmp_path, tmp_path / "text.jpg", "a\0b", 3.5):

        def attempt(path=path):
            return outcome(repr, lambda: Image.open(path))

        assert in_worker(attempt) == attempt()
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(Image.DecompressionBombError):
        in_worker(lambda: Image.open(files / "plain.jpg"))


def test_a_file_or_an_array_may_change_once_it_is_an_image(tmp_path):
    def load():
        (path := tmp_path / "scratch.jpg").write_bytes(encoded())
        image, array = Image.open(path).convert("RGB"), np.zeros((4, 4, 3), np.uint8)
        black = Image.fromarray(array)
        path.unlink()
        array += 1
        return np.array(image).sum(), np.array(black).sum()

    assert in_worker(load) == load()


def compares_types(path):
    return type(Image.open(path).convert("RGB")) is Image.Image


@pytest.mark.parametrize("workers", ["threads", "processes"])
def test_the_trainer_and_code_that_compares_types_get_pillows_own_classes(files, workers):
    path, options = files / "plain.jpg", {"num_workers": 1, "workers": workers, "output": "numpy"}
    with forkless.DataLoader(Calls(lambda _: compares_types(path), 2), 2, **options) as loader:
        assert next(iter(loader)).all()
    with forkless.DataLoader(Calls(lambda _: (Image.open(path), 0), 1), None, **options) as loader:
        image = next(iter(loader))[0]
    assert not isinstance(image, Deferred)
    assert image.tobytes() == Image.open(path).tobytes()
    assert type(Image.open(path)) is JpegImagePlugin.JpegImageFile


def test_a_method_that_the_script_has_replaced_is_called(files, monkeypatch):
    monkeypatch.setattr(Image.Image, "resize", lambda self, size: "replaced")
    assert in_worker(lambda: Image.open(files / "plain.jpg").resize((3, 3))) == "replaced"
