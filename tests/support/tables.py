"""Tables of pictures in each layout that `datasets` and pyarrow have written."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from support import picture

# The arguments of pyarrow's `write_table`.
PARQUET = {
    "datasets 4.0": {"row_group_size": 10},
    "datasets 4.5": {"write_page_index": True},
    "datasets 5.2": {
        "compression": "none",
        "use_dictionary": False,
        "write_page_index": True,
        "data_page_size": 20_000,
        "write_batch_size": 1,
    },
    "a dictionary that overflows": {"dictionary_pagesize_limit": 20_000, "write_batch_size": 8},
    "pages of version 2": {"data_page_version": "2.0", "use_dictionary": False},
    "no statistics": {"write_statistics": False, "compression": "zstd", "use_dictionary": False},
    "zstd": {"compression": "zstd", "row_group_size": 7},
    "gzip": {"compression": "gzip", "data_page_version": "2.0", "use_dictionary": False},
    "lz4": {"compression": "lz4"},
    "brotli": {"compression": "brotli"},
    "deltas": {"use_dictionary": False, "column_encoding": {"image.bytes": "DELTA_BYTE_ARRAY"}},
}


def encoded(image, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def image_files(count):
    """Of several sizes and modes. Some are turned by their EXIF, and some repeat."""
    files = []
    for at in range(count):
        image, exif = picture(90 + at % 7, 150 - at % 5, at), Image.Exif()
        if at % 6 == 1:
            exif[274] = 2 + at // 6 % 7
        if at % 6 == 2:
            files.append(encoded(image.convert("RGBA" if at % 12 == 2 else "P"), "PNG"))
        elif at % 6 == 5:
            files.append(files[at - 5])
        else:
            files.append(
                encoded(image.convert("L") if at % 6 == 3 else image, exif=exif, quality=95)
            )
    return files


def dataset_of(count, folder):
    """A `datasets.Dataset` in memory. One image in eight is only a path."""
    import datasets

    images = [{"bytes": file, "path": None} for file in image_files(count)]
    for at in range(4, count, 8):
        (folder / f"{at}.jpg").write_bytes(images[at]["bytes"])
        images[at] = {"bytes": None, "path": str(folder / f"{at}.jpg")}
    rows = range(count)
    columns = {
        "image": (datasets.Image(), images),
        "label": (datasets.ClassLabel(names=["cat", "dog", "é"]), [at % 4 - 1 for at in rows]),
        "id": (datasets.Value("uint16"), list(rows)),
        "score": (datasets.Value("float64"), [at / 7 for at in rows]),
        "seen": (datasets.Value("bool"), [at % 3 == 0 for at in rows]),
        "caption": (datasets.Value("string"), [f"naïve\0 {at}" * (at % 5) for at in rows]),
        "point": (
            datasets.List(datasets.Value("float32"), length=2),
            [[at, -at / 3] for at in rows],
        ),
        "tokens": (datasets.List(datasets.Value("int32")), [list(range(at % 4)) for at in rows]),
        "grid": (
            datasets.Array2D((40, 30), "int64"),
            [[[at * row - column for column in range(30)] for row in range(40)] for at in rows],
        ),
    }
    features = datasets.Features({name: column[0] for name, column in columns.items()})
    return datasets.Dataset.from_dict(
        {name: column[1] for name, column in columns.items()}, features
    )


def write_parquet(path, table, layout):
    pq.write_table(table, path, **PARQUET[layout])
    return path


def write_arrow(path, table, new=pa.ipc.new_stream, rows=9):
    with new(str(path), table.schema) as writer:
        writer.write_table(table, rows)
    return path


def table_of(files, labels=None):
    images = pa.array([{"bytes": file, "path": None} for file in files], IMAGE)
    return pa.table({"image": images, "label": labels or list(range(len(files)))})


IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
