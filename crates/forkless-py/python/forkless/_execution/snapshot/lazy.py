"""Lists and dicts that stand for a large one in a worker's copy, and copy a record when it is read.

They are not subclasses of the real ones, since C code would read those as empty. ``isinstance``
still takes them for the real ones. Anything but plain reading turns one into a real container.
"""

from __future__ import annotations

import collections.abc
import operator
from collections.abc import Callable, Iterator

from forkless._base.types import UserData
from forkless._execution.executor import Unfit
from forkless._execution.snapshot.records import PackedStore, TrainersStore


class Records:
    """One worker's view of a store. It keeps the records that it has changed."""

    def __init__(
        self, store: TrainersStore | PackedStore, is_mutable: bool, is_aliased: bool
    ) -> None:
        self.store, self._is_mutable, self._is_aliased = store, is_mutable, is_aliased
        # Those of the current batch, each with its pickle.
        self._read: dict[object, tuple[UserData, bytes]] = {}
        self._changed: dict[object, UserData] = {}

    def get(self, place: object) -> UserData:
        if not self._is_mutable:
            return self.store.immutable(place)
        if place in self._changed:
            return self._changed[place]
        if place not in self._read:
            data = self.store.pickled(place)
            self._read[place] = self.store.codec.loads(data), data
        return self._read[place][0]

    def end_batch(self) -> None:
        """Forgets the records that are as they were."""
        codec, read, self._read = self.store.codec, self._read, {}
        for place, (record, data) in read.items():
            try:
                now = codec.dumps(record)
                # Equal values can have other pickles, where they share other parts.
                is_same = now == data or now == codec.dumps(codec.loads(data))
            except Exception:
                is_same = False
            if not is_same and self._is_aliased:
                raise Unfit(
                    "it changes a record that a large list or dict shares with another",
                    "copy the record before you change it",
                )
            if not is_same:
                self._changed[place] = record

    def original(self) -> UserData:
        """The trainer's container, if this is a view of it that has changed nothing."""
        is_view = isinstance(self.store, TrainersStore) and not self._changed
        return self.store.container if is_view else None  # type: ignore[union-attr]


class _Lazy:
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, records: Records, kind: type) -> None:
        self._records, self._kind = records, kind
        self._real: UserData = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._kind

    def _make_real(self) -> UserData:
        raise NotImplementedError

    def real(self) -> UserData:
        if self._real is None:
            self._real = self._make_real()
        return self._real

    def contents(self) -> UserData:
        """A real container with the same contents, which must only be read."""
        original = self._records.original() if self._real is None else None
        return self.real() if original is None else original

    def __getattr__(self, name: str) -> UserData:
        if not hasattr(vars(self).get("_kind"), name):
            raise AttributeError(name)
        return getattr(self.real(), name)

    def __reduce_ex__(self, protocol: UserData) -> UserData:
        return self._kind.__call__, (self.real(),)


def _of_real(operation: Callable[..., UserData], *, is_reversed: bool = False) -> UserData:
    def method(self: _Lazy, *others: UserData) -> UserData:
        others = tuple(one.real() if issubclass(type(one), _Lazy) else one for one in others)
        return operation(*others, self.real()) if is_reversed else operation(self.real(), *others)

    return method


for _name in "eq ne lt le gt ge add mul or iadd imul ior setitem delitem".split():
    setattr(_Lazy, f"__{_name}__", _of_real(getattr(operator, f"__{_name}__")))
for _name in ("add", "mul", "or"):
    setattr(_Lazy, f"__r{_name}__", _of_real(getattr(operator, f"__{_name}__"), is_reversed=True))
setattr(_Lazy, "__repr__", _of_real(repr))  # noqa: B010
setattr(_Lazy, "__reversed__", _of_real(reversed))  # noqa: B010


class LazyList(_Lazy):
    """Also stands for a tuple."""

    def _make_real(self) -> UserData:
        return self._kind(self)

    def __len__(self) -> int:
        return len(self._records.store if self._real is None else self._real)

    def __getitem__(self, index: UserData) -> UserData:
        if self._real is not None:
            return self._real[index]
        try:
            places = range(len(self._records.store))[index]
        except IndexError:
            raise IndexError(f"{self._kind.__name__} index out of range") from None
        if isinstance(places, range):
            return self._kind(map(self._records.get, places))
        return self._records.get(places)

    def __iter__(self) -> Iterator[UserData]:
        at = 0
        while at < len(self):
            yield self[at]
            at += 1


class LazyDict(_Lazy):
    def __init__(self, records: Records, kind: type, default: Callable[[], object] | None) -> None:
        super().__init__(records, kind)
        self._default = default
        # What a defaultdict has made for keys that it lacked.
        self._added: dict[object, object] = {}

    def _make_real(self) -> UserData:
        real = self._kind(self._default) if self._default else self._kind()
        real.update(self.items())
        return real

    def contents(self) -> UserData:
        return self.real() if self._added else super().contents()

    def __reduce_ex__(self, protocol: UserData) -> UserData:
        return self.real().copy, ()

    def __len__(self) -> int:
        if self._real is not None:
            return len(self._real)
        return len(self._records.store) + len(self._added)

    def __contains__(self, key: object) -> bool:
        if self._real is not None:
            return key in self._real
        return key in self._added or self._records.store.find(key) is not None

    def __getitem__(self, key: object) -> UserData:
        if self._real is not None:
            return self._real[key]
        if (place := self._records.store.find(key)) is not None:
            return self._records.get(place)
        if key not in self._added and self._default:
            self._added[key] = self._default()
        return self._added[key]

    def __iter__(self) -> Iterator[UserData]:
        if self._real is not None:
            yield from self._real
        else:
            yield from self._records.store.keys()
            yield from self._added

    def get(self, key: object, default: object = None) -> UserData:
        return self[key] if key in self else default  # noqa: SIM401

    def keys(self) -> collections.abc.KeysView[UserData]:
        return collections.abc.KeysView(self)

    def values(self) -> collections.abc.ValuesView[UserData]:
        return collections.abc.ValuesView(self)

    def items(self) -> collections.abc.ItemsView[UserData, UserData]:
        return collections.abc.ItemsView(self)
