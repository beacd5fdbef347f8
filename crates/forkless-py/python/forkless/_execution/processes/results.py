"""Carries a batch or an exception from a worker process to the trainer.

Arrays go through a file in memory, which the two use again for each batch. Its first bytes say which
sample the worker is at, so that a crash or a hang can be put down to that one.
"""

from __future__ import annotations

import io
import mmap
import os
import pickle
import struct
import sys
import threading
import traceback
import types
from collections.abc import Mapping
from dataclasses import dataclass

import cloudpickle
import numpy as np

from forkless import _native
from forkless._base.errors import SampleError, sample_error_and
from forkless._base.types import UserData
from forkless._execution.snapshot.shared_file import OwnedFile
from forkless._torch import collation, tensors

# How many samples the worker has begun, and the position and the attempt of the latest.
_PROGRESS = struct.Struct("qqq")
_CANCEL_FLAG = _PROGRESS.size
_HEADER_BYTES = 64
# A smaller array goes inside the pickle.
_LEAST_IN_FILE = 16 << 10


@dataclass
class Packed:
    data: bytes
    # The offset and the length of each array in the file.
    arrays: list[tuple[int, int]]


class ResultFile:
    """Each side has one of these for the same file."""

    def __init__(self, descriptor: int | None = None) -> None:
        if descriptor is None:
            descriptor = _native.memory_file("forkless-batches")
            os.ftruncate(descriptor, _HEADER_BYTES)
        self.file = OwnedFile(descriptor, "r+")
        self._mapped = mmap.mmap(descriptor, 0)
        self._references = sys.getrefcount(self._mapped)
        self._samples = 0

    def note_sample(self, position: int, attempt: int) -> None:
        self._samples += 1
        _PROGRESS.pack_into(self._mapped, 0, self._samples, position, attempt)

    def progress(self) -> tuple[int, ...]:
        return _PROGRESS.unpack_from(self._mapped)

    @property
    def is_cancelled(self) -> bool:
        return bool(self._mapped[_CANCEL_FLAG])

    @is_cancelled.setter
    def is_cancelled(self, value: bool) -> None:
        self._mapped[_CANCEL_FLAG] = value

    @property
    def size(self) -> int:
        return os.fstat(self.file.fileno()).st_size

    @property
    def has_views(self) -> bool:
        """Whether anything still refers to the arrays in it, so that it must not be written again."""
        return sys.getrefcount(self._mapped) > self._references

    def pack(self, value: object, classes: Mapping[int, int]) -> Packed:
        """``classes`` has the trainer's id of each class that came from it whole, by its id here."""
        places, end = [], _HEADER_BYTES

        def write(buffer: pickle.PickleBuffer) -> bool:
            nonlocal end
            left = buffer.raw()
            if left.nbytes < _LEAST_IN_FILE:
                return True
            places.append((end, left.nbytes))
            while left:
                written = os.pwrite(self.file.fileno(), left, end)
                left, end = left[written:], end + written
            end += -end % 64
            return False

        pickler = _ResultPickler(file := io.BytesIO(), protocol=5, buffer_callback=write)
        pickler.classes = classes
        pickler.dump(value)
        return Packed(file.getvalue(), places)

    def unpack(self, packed: Packed, classes: Mapping[int, type], *, as_views: bool) -> UserData:
        if packed.arrays and sum(packed.arrays[-1]) > len(self._mapped):
            self._mapped = mmap.mmap(self.file.fileno(), 0)
        buffers: list[UserData] = []
        for offset, length in packed.arrays:
            view = np.frombuffer(self._mapped, np.uint8, length, offset)
            buffers.append(view if as_views else collation.mapped_copy(view))
        _unpacking.classes = classes
        return pickle.loads(packed.data, buffers=buffers)


_unpacking = threading.local()


def _trainers_class(key: int) -> type:
    kind: type = _unpacking.classes[key]
    return kind


class _ResultPickler(cloudpickle.Pickler):  # type: ignore[misc]
    classes: Mapping[int, int]

    def reducer_override(self, value: UserData) -> UserData:
        kind = type(value)
        if kind is np.ndarray:
            if value.flags.forc or value.nbytes < _LEAST_IN_FILE:
                return NotImplemented
            return np.ascontiguousarray(value).__reduce_ex__(5)
        if kind is np.memmap:
            return np.asarray, (np.asarray(value),)
        if id(value) in self.classes:
            return _trainers_class, (self.classes[id(value)],)
        if issubclass(kind, BaseException):
            return _reduce_exception(value)
        return tensors.reduce(value) or super().reducer_override(value)


class WorkerTraceback(Exception):
    """Its text is the traceback that an exception had in a worker process."""


def _reduce_exception(error: BaseException) -> tuple[object, ...]:
    """Without its constructor, whose arguments need not be its ``args``."""
    kind, attributes = type(error), dict(vars(error))
    if isinstance(error, SampleError) and kind.__bases__[0] is SampleError:
        kinds: tuple[type, ...] = kind.__bases__
    else:
        kinds = (kind,)
    for base in kind.__mro__[:-2]:
        for name, member in vars(base).items():
            if isinstance(member, types.MemberDescriptorType) and hasattr(error, name):
                attributes[name] = getattr(error, name)
    attributes = {name: v for name, v in attributes.items() if v is not None and _can_be_sent(v)}
    arguments = tuple(one if _can_be_sent(one) else repr(one) for one in error.args)
    text = "".join(traceback.format_exception(error)) if error.__traceback__ else None
    return _exception, (kinds, arguments, attributes, text, None if text else error.__cause__)


def _can_be_sent(value: object) -> bool:
    try:
        return len(pickle.dumps(value)) < 1 << 16
    except Exception:
        return False


def _exception(
    kinds: tuple[UserData, ...],
    arguments: tuple[object, ...],
    attributes: dict[str, object],
    text: str | None,
    cause: BaseException | None,
) -> BaseException:
    kind = kinds[0] if len(kinds) == 1 else sample_error_and(kinds[1])
    error: BaseException = kind.__new__(kind, *arguments)
    error.args = arguments
    if isinstance(error, SampleError):
        error.path = error.index = None
    for name, value in attributes.items():
        try:
            setattr(error, name, value)
        except AttributeError:
            continue
    error.__cause__ = WorkerTraceback(f"\n{text}") if text else cause
    return error
