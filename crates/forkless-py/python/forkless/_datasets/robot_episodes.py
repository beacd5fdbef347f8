"""`LeRobot`: a robot's episodes, in LeRobot's format."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterable, Mapping, Sequence

from forkless import _native
from forkless._base import arrays
from forkless._base.types import Function, Output, StrPath, UserData, public
from forkless._base.warnings import give_native_warnings
from forkless._datasets import structure
from forkless._datasets.base import NativeDataset
from forkless._datasets.frame_choice import frames_table
from forkless._datasets.paths import absolute
from forkless._torch.padding import Place, Rule
from forkless._transforms.chain import Chain, Tail, split
from forkless._transforms.containers import Compose
from forkless._transforms.decoding import image_options
from forkless._transforms.floats import ToTensor
from forkless._transforms.lowering import Lowering, flatten
from forkless._transforms.steps import Form, NotLowered, Step, native_chain, to_json


@public("forkless")
class LeRobot(NativeDataset[_native.Columns]):
    """The frames of a LeRobot dataset, v2.1 or v3.0, with the keys and types that lerobot gives.

    ``cameras`` has the keys of its pictures. ``episode_bounds`` has two lists: each episode's first
    sample, and the one after its last.

    Args:
        root: The folder that holds ``meta/info.json``.
        delta_timestamps: From a key to seconds from the sample's own time. That key gets a value
            for each, and ``KEY_is_pad`` says which lie outside the episode.
        episodes: Those to load. The default is all.
        transform: It applies to each camera by itself, and to all of a camera's frames alike.
        dtype: ``"uint8"`` keeps frames as bytes. By default they are float32 from 0 to 1.
        columns: The keys to load, such as only some cameras. The default is all.
        tolerance_s: How far a frame may be from its timestamp.
        drop_n_first_frames: So many frames of each episode are no samples, though deltas reach them.
        drop_n_last_frames: Likewise at its end.
        layout: As for :class:`VideoFolder`.
    """

    # Whether the transform runs on lerobot's floats, in Python, and so gives exactly what it does there.
    _transforms_floats = False

    def __init__(
        self,
        root: StrPath,
        delta_timestamps: Mapping[str, Iterable[float]] | None = None,
        episodes: Iterable[int] | None = None,
        transform: Function | None = None,
        *,
        dtype: object = None,
        columns: Sequence[str] | None = None,
        tolerance_s: float = 1e-4,
        drop_n_first_frames: int = 0,
        drop_n_last_frames: int = 0,
        layout: str = "TCHW",
    ) -> None:
        self.transform, self._root = transform, absolute(root)
        if isinstance(columns, str):
            raise TypeError(f"columns is {columns!r}, but must be a list of keys")
        self._source = {
            "delta_timestamps": _seconds_by_key(delta_timestamps),
            "episodes": None if episodes is None else [_count("episodes", one) for one in episodes],
            "columns": None if columns is None else list(columns),
            "tolerance_s": float(tolerance_s),
            "drop_n_first_frames": _count("drop_n_first_frames", drop_n_first_frames),
            "drop_n_last_frames": _count("drop_n_last_frames", drop_n_last_frames),
        }
        self._options = image_options(channels="rgb", dtype=dtype, layout=layout, max_pixels=None)
        self._options["frames"] = frames_table(None)
        self._keeps_bytes = self._options.get("dtype") == "uint8"
        if self._options.get("dtype") in ("uint8", "float32"):
            del self._options["dtype"]
        self._index = self._read_index()
        give_native_warnings()
        self.cameras = [name for name, kind in self._index.types() if kind == "Camera"]
        self._length = len(self._lower().native)

    def _read_index(self) -> _native.Columns:
        return _native.Columns.of_lerobot(to_json(self._source), self._root)

    @property
    def episode_bounds(self) -> tuple[list[int], list[int]]:
        """The first two arguments of lerobot's ``EpisodeAwareSampler``."""
        ends = self._index.episode_ends()
        return [0, *ends[:-1]], ends

    def _split(self) -> Chain:
        if self._transforms_floats:
            chain = split(
                None if self._keeps_bytes else ToTensor(), self._options, from_pillow=False
            )
            chain.tail.steps = [] if self.transform is None else [self.transform]
            chain.obstacle = "lerobot gives it floats; forkless.LeRobot would run it on bytes"
            return chain
        steps = list(flatten(self.transform))
        if not self._keeps_bytes and (at := _place_for_floats(steps)) is not None:
            steps.insert(at, ToTensor())
        return split(Compose(steps), self._options, from_pillow=False)

    def _bind(self, chain: Chain) -> _native.Dataset:
        return chain.native.with_columns(self._index, 0)

    def _template_of(self, groups: list[structure.Group]) -> structure.Template:
        template: dict[Hashable, structure.Template] = {group.name: group.name for group in groups}
        return template

    def _collation_rules(self) -> dict[Place, Rule]:
        return {}

    def _item(
        self,
        groups: list[structure.Group],
        fields: list[_native.Array],
        tail: Tail,
        output: Output,
        *,
        first_row: bool,
    ) -> UserData:
        kind = "torch" if self._transforms_floats else tail.input_kind(output)
        item = structure.item(groups, fields)
        for group in groups:
            own = item[group.name]
            if group.name in self.cameras:
                item[group.name] = tail.apply(structure.value(own, kind, first_row=first_row))
            elif group.is_text:
                item[group.name] = structure.value(own, output, first_row=first_row, group=group)
            else:
                item[group.name] = arrays.view(own, output, first_row=first_row)
        return item

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return f"LeRobot({self._root!r}, {len(self)} samples)"


def _count(name: str, value: UserData) -> int:
    if not hasattr(value, "__index__") or operator.index(value) < 0:
        raise ValueError(f"{name} has {value!r:.100}, where there must be a whole number from 0 up")
    return operator.index(value)


def _seconds_by_key(deltas: UserData) -> dict[str, list[float]]:
    try:
        return {key: [float(one) for one in seconds] for key, seconds in (deltas or {}).items()}
    except (AttributeError, TypeError, ValueError):
        raise TypeError(
            f'delta_timestamps is {deltas!r:.100}, but must be a dict such as {{"action": [0, 0.1]}}'
        ) from None


def _place_for_floats(steps: list[Function]) -> int | None:
    """Before the first step that cannot run natively on bytes. None if one before that makes floats."""
    lowering, lowered, form = Lowering(from_pillow=False), list[Step](), Form.BYTES
    for at, step in enumerate(steps):
        try:
            more, form = lowering.lower(step, form)
            lowered += more
            native_chain(lowered)
        except (NotLowered, ValueError):
            return at
        if form is Form.FLOATS:
            return None
    return len(steps)
