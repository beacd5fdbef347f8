"""The settings that a fork inherits and that are not plain globals: each is read and set by a call."""

from __future__ import annotations

import logging
import os
import pickle
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import NamedTuple

from forkless._base.types import LibraryObject, UserData
from forkless._torch import distributed


class _Setting(NamedTuple):
    # Each function takes this module. One that nobody has imported has no setting.
    module: str
    read: Callable[[LibraryObject], UserData]
    apply: Callable[[LibraryObject, UserData], object]


def _set_environment(os: LibraryObject, variables: dict[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


def _read_filters(warnings: LibraryObject) -> list[UserData]:
    """A category goes by name, so that a filter imports nothing."""
    return [
        (*entry[:2], entry[2].__module__, entry[2].__name__, *entry[3:])
        for entry in warnings.filters
    ]


def _set_filters(_: object, entries: list[UserData]) -> None:
    warnings.resetwarnings()
    for action, message, module, name, *rest in entries:
        if category := getattr(sys.modules.get(module), name, None):
            warnings.filters.append((action, message, category, *rest))  # type: ignore[attr-defined]


def _read_levels(logging: LibraryObject) -> dict[str, int]:
    loggers = list(logging.root.manager.loggerDict.items())
    levels = {name: one.level for name, one in loggers if getattr(one, "level", 0)}
    return levels | {"root": logging.root.level}


def _set_levels(_: object, levels: dict[str, int]) -> None:
    for name, level in levels.items():
        logging.getLogger(name).setLevel(level)


def _set_pandas(config: LibraryObject, options: dict[str, object]) -> None:
    config._global_config.update(options)


_SETTINGS = {
    "folder": _Setting("os", lambda _: os.getcwd(), lambda _, folder: os.chdir(folder)),
    "environment": _Setting("os", lambda os: dict(os.environ), _set_environment),
    "path": _Setting("sys", lambda sys: sys.path, lambda sys, path: setattr(sys, "path", path)),
    "argv": _Setting("sys", lambda sys: sys.argv, lambda sys, argv: setattr(sys, "argv", argv)),
    "recursion": _Setting(
        "sys", lambda m: m.getrecursionlimit(), lambda m, v: m.setrecursionlimit(v)
    ),
    "warnings": _Setting("warnings", _read_filters, _set_filters),
    "logging": _Setting("logging", _read_levels, _set_levels),
    "temporary": _Setting("tempfile", lambda m: m.tempdir, lambda m, v: setattr(m, "tempdir", v)),
    "csv": _Setting("csv", lambda m: m.field_size_limit(), lambda m, v: m.field_size_limit(v)),
    "socket": _Setting(
        "socket", lambda m: m.getdefaulttimeout(), lambda m, v: m.setdefaulttimeout(v)
    ),
    "locale": _Setting(
        "locale", lambda m: m.setlocale(m.LC_ALL), lambda m, v: m.setlocale(m.LC_ALL, v)
    ),
    "decimal": _Setting("decimal", lambda m: m.getcontext(), lambda m, v: m.setcontext(v)),
    "ssl": _Setting(
        "ssl",
        lambda m: m._create_default_https_context,
        lambda m, v: setattr(m, "_create_default_https_context", v),
    ),
    # A manager's proxy needs it in order to connect.
    "authentication": _Setting(
        "multiprocessing.process",
        lambda m: bytes(m.current_process().authkey),
        lambda m, v: setattr(m.current_process(), "authkey", v),
    ),
    "float errors": _Setting("numpy", lambda m: m.geterr(), lambda m, v: m.seterr(**v)),
    "printing": _Setting(
        "numpy", lambda m: m.get_printoptions(), lambda m, v: m.set_printoptions(**v)
    ),
    "pandas": _Setting("pandas._config.config", lambda m: m._global_config, _set_pandas),
    "cv2 threads": _Setting("cv2", lambda m: m.getNumThreads(), lambda m, v: m.setNumThreads(v)),
    "cv2 optimised": _Setting("cv2", lambda m: m.useOptimized(), lambda m, v: m.setUseOptimized(v)),
    "dtype": _Setting(
        "torch", lambda m: m.get_default_dtype(), lambda m, v: m.set_default_dtype(v)
    ),
    "process group": _Setting(
        "torch.distributed",
        lambda _: distributed.place_in_group(),
        lambda _, v: distributed.imitate(v),
    ),
}


def read() -> dict[str, bytes]:
    """Each is pickled by itself, since unpickling it may import its library."""
    values = {}
    for name, setting in _SETTINGS.items():
        try:
            values[name] = pickle.dumps(setting.read(sys.modules[setting.module]))
        except (KeyError, AttributeError, OSError, pickle.PicklingError):
            continue
    return values


def apply(values: dict[str, bytes], modules: Iterable[str]) -> None:
    """Those of some modules that have just been imported."""
    wanted = set(modules)
    for name, setting in _SETTINGS.items():
        if name in values and setting.module in wanted:
            setting.apply(sys.modules[setting.module], pickle.loads(values[name]))
