"""Gives a worker process the module state that a fork would have inherited.

Whenever the worker has imported modules, it compares them with the trainer's and fetches the
values that differ. `Trainers` answers, and `Inheritor` asks.
"""

from __future__ import annotations

import collections
import functools
import importlib
import importlib.machinery
import importlib.util
import io
import sys
import threading
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from forkless._base.inspection import is_installed, is_written_in_python
from forkless._base.types import UserData
from forkless._execution.processes import module_state, settings
from forkless._execution.processes.module_state import Description, Slot
from forkless._execution.snapshot import code, pickling, portable, stand_ins

# A module's name, and a slot in it.
Address = tuple[str, Slot]
_ABSENT = object()
# Caches that cannot be sent, and that a worker fills again when it needs them.
_OWN_IN_EACH_PROCESS = {
    ("lerobot.datasets.video_utils", ("", "_default_decoder_cache")),
    ("datasets.utils._dill", ("Pickler", "dispatch")),
}
_PICKLING = ("__reduce__", "__reduce_ex__")


@dataclass
class Inheritance:
    """What a worker is told at the start of a pass."""

    modules: dict[str, str | None]
    script_globals: list[str]
    settings: dict[str, bytes]
    # The packages whose code the dataset runs, besides those that are not installed.
    packages: set[str]
    # The slots in which that code keeps state. They are sent even if they look the same.
    always: set[Address]


class Trainers:
    """The trainer's module state in one pass. Each answer is kept, so all workers get the same."""

    def __init__(
        self,
        packages: set[str],
        state: dict[tuple[int, str], object],
        reserve: Callable[[int], None],
    ) -> None:
        self._reserve, self._lock = reserve, threading.Lock()
        self._described: dict[str, Description] = {}
        self._values: dict[tuple[Address, ...], portable.PortableSnapshot] = {}
        self.classes: dict[int, type] = {}
        # Objects that a worker takes from their modules, so that each stays one object.
        self.by_name: dict[int, tuple[str, str]] = {}
        always = set()
        for (_, name), owner in state.items():
            if isinstance(owner, type):
                always.add((owner.__module__, (owner.__qualname__, name)))
            elif portable.is_importable(module := str(vars(owner).get("__name__"))):
                always.add((module, ("", name)))
                if type(vars(owner).get(name)) not in (int, float, str, bool, type(None), tuple):
                    self.by_name[id(vars(owner)[name])] = module, name
        script = list(vars(sys.modules["__main__"]))
        modules = module_state.importable_modules()
        self.inheritance = Inheritance(modules, script, settings.read(), packages, always)

    def slots(self, digests: dict[str, bytes]) -> dict[str, Description]:
        """Those of the modules whose digests differ."""
        with self._lock:
            for name in digests.keys() - self._described.keys():
                self._described[name] = module_state.describe_module(name)
        own = self._described
        return {name: own[name] for name, digest in digests.items() if own[name].digest != digest}

    def values(self, addresses: tuple[Address, ...]) -> portable.PortableSnapshot:
        with self._lock:
            if addresses not in self._values:
                self._values[addresses] = self._pickle(addresses)
                self.classes.update(self._values[addresses].classes)
        return self._values[addresses]

    def _pickle(self, addresses: tuple[Address, ...]) -> portable.PortableSnapshot:
        values, by_code = {}, []
        for module, (owner, name) in addresses:
            holder = _holder(module, owner)
            value = vars(holder).get(name, _ABSENT) if holder else _ABSENT
            is_own = _is_own_in_each_process((module, (owner, name)), value)
            if value is _ABSENT or is_own or _is_loaded_on_demand(holder, name, value):
                continue
            values[module, (owner, name)] = value
            # By its name, a function would be the worker's own that is to be replaced.
            for inner in _functions_in(value):
                if inner.__module__ == module and code.has_public_name(inner):
                    by_code.append(inner)
        return portable.take(values, self._reserve, by_code=by_code, is_lenient=True)


def _functions_in(value: UserData) -> list[UserData]:
    kind = type(value)
    if kind is property:
        return [one for one in (value.fget, value.fset) if type(one) is types.FunctionType]
    inner = value.__func__ if kind in (staticmethod, classmethod) else value
    is_function = type(inner) is types.FunctionType or type(inner).__name__ == "_lru_cache_wrapper"
    return [inner] if is_function else []


def _is_own_in_each_process(address: Address, value: object) -> bool:
    # A progress bar's class keeps a lock and a thread, which it makes when they are needed.
    is_a_bars = type(value).__name__ in ("TqdmDefaultWriteLock", "TMonitor")
    return is_a_bars or address in _OWN_IN_EACH_PROCESS


def _is_loaded_on_demand(holder: object, name: str, value: object) -> bool:
    """As a package's submodule is, or a name that a module's ``__getattr__`` has imported."""
    if not isinstance(holder, types.ModuleType):
        return False
    if issubclass(type(value), types.ModuleType):
        return vars(value).get("__name__") == f"{holder.__name__}.{name}"
    is_lazy = "__getattr__" in vars(holder) or hasattr(type(holder), "__getattr__")
    home = getattr(value, "__module__", "") if type(value) in (type, types.FunctionType) else ""
    return is_lazy and str(home).startswith(f"{holder.__name__}.")


def _holder(module: str, owner: str) -> object:
    found = sys.modules.get(module)
    if not owner:
        return found
    kind = getattr(found, "__dict__", {}).get(owner)
    return kind if issubclass(type(kind), type) else None


class Inheritor:
    """The worker's side."""

    def __init__(
        self,
        ask: Callable[..., tuple[UserData, Sequence[io.FileIO]]],
        on_copy: Callable[[pickling.Copy], None],
        on_imports: Callable[[], None],
    ) -> None:
        self._ask, self._on_copy, self._on_imports = ask, on_copy, on_imports
        self._given: Inheritance | None = None
        # What the trainer had when each module was last compared.
        self._agreed: dict[str, Description] = {}
        self._done: set[str] = set()
        # The slots that a fresh import lacks, and that have come from the trainer.
        self._added: set[Address] = set()
        self._importing: list[str] = []
        self._is_busy = False
        self._watch_imports()

    def begin(self, given: Inheritance) -> None:
        """Undoes what the user's code has changed here, and takes the trainer's changes."""
        self._given, self._done = given, set()
        script = vars(sys.modules["__main__"])
        for name in [name for name in script if not name.startswith("__")]:
            del script[name]
        script["__getattr__"] = self._global_of_script
        for name in [name for name in self._agreed if self._is_users(name)]:
            del self._agreed[name]
            for _, value in module_state.values_of(name):
                if type(value).__name__ == "_lru_cache_wrapper":
                    value.cache_clear()  # type: ignore[attr-defined]
        self._catch_up()

    def _global_of_script(self, name: str) -> object:
        if self._given and name in self._given.script_globals and not name.startswith("__"):
            stand_ins.give_up(
                f"it takes {name} from the main script by import", "move it to a module"
            )
        raise AttributeError(name)

    def _is_users(self, name: str) -> bool:
        assert self._given is not None
        file = self._given.modules.get(name)
        return name.split(".")[0] in self._given.packages or not is_installed(file or "<frozen")

    def _watch_imports(self) -> None:
        bootstrap: UserData = sys.modules["_frozen_importlib"]
        original, main_thread = bootstrap._find_and_load, threading.get_ident()

        def find_and_load(name: str, importer: object) -> object:
            if threading.get_ident() != main_thread:
                return original(name, importer)
            self._importing.append(name)
            try:
                module = original(name, importer)
            finally:
                self._importing.pop()
            # In the middle of a module that the trainer has too, the trainer's state is a later one.
            if self._given and self._given.modules.keys().isdisjoint(self._importing):
                self._catch_up()
            return module

        bootstrap._find_and_load = find_and_load
        sys.meta_path.append(self)

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        """Finds a module that the trainer has loaded from a file that is not on the path."""
        file = self._given.modules.get(name) if self._given else None
        return importlib.util.spec_from_file_location(name, file) if file else None

    def _catch_up(self) -> None:
        if self._is_busy or self._given is None:
            return
        self._is_busy = True
        try:
            # A value that is fetched may import more modules.
            while new := self._new_modules():
                self._done.update(new)
                self._on_imports()
                self._compare([name for name in new if module_state.is_compared(name)])
                settings.apply(self._given.settings, new)
        finally:
            self._is_busy = False

    def _new_modules(self) -> list[str]:
        assert self._given is not None
        return sorted((sys.modules.keys() - self._done) & self._given.modules.keys())

    def _compare(self, names: list[str]) -> None:
        assert self._given is not None
        own = {name: self._agreed.get(name) or module_state.describe_module(name) for name in names}
        digests = {name: description.digest for name, description in own.items()}
        differing: dict[str, Description] = self._ask("slots", digests)[0] if names else {}
        wanted = {address for address in self._given.always if address[0] in own}
        for name, description in own.items():
            self._let_submodules_load(name)
            self._agreed[name] = differing.get(name, description)
            if name not in differing:
                continue
            slots, theirs = description.slots, differing[name].slots
            wanted |= {(name, slot) for slot, one in theirs.items() if slots.get(slot) != one}
            for slot in slots.keys() - theirs.keys():
                if self._is_users(name) or (name, slot) in self._added:
                    _remove(_holder(name, slot[0]), slot[1])
        wanted = {address for address in wanted if not self._defer(address)}
        updated = self._fetch(sorted(wanted), in_place=True)
        # Names that share an object here need not do so in the trainer.
        parted = [
            (name, slot)
            for name, agreed in self._agreed.items()
            if updated and not module_state.is_a_foundation(name)
            for slot, value in module_state.values_of(name)
            if id(value) in updated
            and module_state.describer_for(name)(value) != agreed.slots.get(slot)
        ]
        self._fetch(parted, in_place=False)

    def _defer(self, address: Address) -> bool:
        """Fetches another library's patch of a function only if it is called.

        Lightning wraps `torch.compile`, for one, and importing it would double a worker's memory.
        """
        module, (owner, name) = address
        holder, place = _holder(module, owner), self._agreed[module].slots.get(address[1])
        current = vars(holder).get(name) if holder else None
        is_a_librarys = isinstance(place, tuple) and is_installed(place[0])
        if not (
            is_a_librarys
            and module_state.is_a_foundation(module)
            and type(current) is types.FunctionType
        ):
            return False

        @functools.wraps(current)
        def fetching(*arguments: object, **keywords: object) -> object:
            if not fetched:
                # The patch may wrap whatever has this name when it is loaded.
                _replace(holder, name, fetching, current)
                self._fetch([address], in_place=False)
                fetched.append(vars(holder)[name])
            return fetched[0](*arguments, **keywords)

        fetched: list[UserData] = []
        _replace(holder, name, current, fetching)
        return True

    def _fetch(self, addresses: list[Address], *, in_place: bool) -> set[int]:
        """Gives the ids of the objects that it has changed in place."""
        if not addresses:
            return set()
        try:
            (data, _), files = self._ask("values", tuple(addresses))
            copy = pickling.load(data, [file.fileno() for file in files])
        except Exception as error:
            if len(addresses) > 1:
                return {at for one in addresses for at in self._fetch([one], in_place=in_place)}
            module, slot = addresses[0]
            name = ".".join(filter(None, (module, *slot)))
            missing = stand_ins.Missing(
                f"it uses {name}, which cannot be sent to a process ({error})"
            )
            copy = pickling.Copy({addresses[0]: missing})
        self._on_copy(copy)
        updated = set()
        for (module, (owner, name)), value in copy.value.items():
            if (holder := _holder(module, owner)) is None:
                continue
            current = vars(holder).get(name, _ABSENT)
            if current is _ABSENT:
                self._added.add((module, (owner, name)))
            if in_place and _update(current, value):
                updated.add(id(current))
            else:
                _replace(holder, name, current, value)
        return updated

    def _let_submodules_load(self, name: str) -> None:
        """Code may use a submodule that it does not import, if the script has imported it."""
        names, given = getattr(sys.modules[name], "__dict__", {}), self._given

        def submodule(attribute: str) -> object:
            if given and f"{name}.{attribute}" in given.modules:
                return importlib.import_module(f"{name}.{attribute}")
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")

        if "__path__" in names:
            names.setdefault("__getattr__", submodule)


def _update(current: UserData, value: UserData) -> bool:
    """Makes an object equal to another, so that all that refers to it sees the change."""
    kind = type(current)
    if kind is not type(value) or current is value or kind is stand_ins.Missing:
        return current is value
    if issubclass(kind, dict):
        base = collections.OrderedDict if issubclass(kind, collections.OrderedDict) else dict
        items = list(base.items(value))
        base.clear(current)
        for key, item in items:
            base.__setitem__(current, key, item)
    elif issubclass(kind, list | set | collections.deque):
        current.clear()
        (current.update if issubclass(kind, set) else current.extend)(value)
    elif not _is_only_its_attributes(kind):
        return False
    if kind.__dictoffset__ and vars(current) is not current:
        attributes = dict(vars(value))
        current.__dict__.clear()
        current.__dict__.update(attributes)
    return True


def _is_only_its_attributes(kind: type) -> bool:
    """A class that pickles itself may stand for one particular object, as an enum's member does."""
    is_plain = all(getattr(kind, name) is getattr(object, name) for name in _PICKLING)
    has_attributes = kind.__dictoffset__ and not hasattr(kind, "__slots__")
    return bool(is_plain and has_attributes and is_written_in_python(kind))


def _replace(holder: object, name: str, current: object, value: object) -> None:
    if isinstance(holder, types.ModuleType):
        if type(current) is types.BuiltinFunctionType:
            stand_ins.originals.setdefault((holder.__name__, name), current)
        vars(holder)[name] = value
    else:
        type.__setattr__(holder, name, value)


def _remove(holder: object, name: str) -> None:
    if name not in getattr(holder, "__dict__", ()):
        return
    if isinstance(holder, type):
        type.__delattr__(holder, name)
    elif not issubclass(type(vars(holder)[name]), types.ModuleType):
        del vars(holder)[name]
