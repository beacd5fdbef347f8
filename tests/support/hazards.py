"""A user's module that is written for forked workers. It needs no torch, so its workers start quickly."""

import contextlib
import ctypes
import functools
import io
import logging
import os
import signal
import sqlite3
import time
import warnings
from pathlib import Path

import numpy as np


def let_others_run():
    time.sleep(0.0005)


class Calls:
    def __init__(self, function, length=32):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


def itself(value):
    return value


def read_at(file, index):
    file.seek(index)
    let_others_run()
    return file.read(1)[0]


class Opens(Calls):
    """It keeps what `open_it` gives, from the start or from its first use."""

    def __init__(self, open_it, read, *, is_lazy):
        self.open_it, self.read, self.length = open_it, read, 32
        self.handle = None if is_lazy else open_it()

    def __getitem__(self, index):
        if self.handle is None:
            self.handle = self.open_it()
        return self.read(self.handle, index)


def open_lmdb():
    import lmdb

    return lmdb.open("numbers.lmdb", readonly=True, lock=False)


def read_lmdb(environment, index):
    with environment.begin() as transaction:
        return int(transaction.get(b"%d" % index))


def open_hdf5():
    import h5py

    return h5py.File("numbers.h5")


def open_netcdf():
    import netCDF4

    return netCDF4.Dataset("numbers.nc")


def read_variable(file, index):
    return int(file["numbers"][index])


def open_sqlite():
    return sqlite3.connect("numbers.db")


def read_sqlite(database, index):
    return database.execute("select n from numbers where n = ?", [index]).fetchone()[0]


HANDLES = {
    "file": (functools.partial(open, "numbers", "rb"), read_at),
    "npz": (functools.partial(np.load, "numbers.npz"), read_variable),
    "lmdb": (open_lmdb, read_lmdb),
    "hdf5": (open_hdf5, read_variable),
    "netcdf": (open_netcdf, read_variable),
    "sqlite": (open_sqlite, read_sqlite),
}

OPEN_FILES = {}


def from_dict_of_files(index):
    if "numbers" not in OPEN_FILES:
        OPEN_FILES["numbers"] = open("numbers", "rb")  # noqa: SIM115
    return read_at(OPEN_FILES["numbers"], index)


connection = functools.lru_cache(maxsize=2)(open_sqlite)


def from_cached_connection(index):
    return read_sqlite(connection(), index)


@functools.cache
def tokenizer():
    from tokenizers import Tokenizer, models, pre_tokenizers

    made = Tokenizer(models.WordLevel({"word": 0}, unk_token="word"))
    made.pre_tokenizer = pre_tokenizers.Whitespace()
    return made


def from_tokenizer(index):
    tokenizer().enable_truncation(index + 1)
    let_others_run()
    return len(tokenizer().encode("word " * 40).ids) - 1


def under_alarm(index):
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(60)
    signal.alarm(0)
    return index


def through_scratch_file(index):
    scratch = Path(f"scratch-{os.getpid()}")
    scratch.write_bytes(bytes([index]))
    let_others_run()
    return scratch.read_bytes()[0]


def from_inside_folder(index):
    with contextlib.ExitStack() as stack:
        stack.callback(os.chdir, os.getcwd())
        os.mkdir(folder := f"scene-{index}-{time.monotonic_ns()}")
        os.chdir(folder)
        let_others_run()
        return int(Path.cwd().name.split("-")[1])


def through_redirected_output(index):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        let_others_run()
        print(index)
    return int(output.getvalue())


def through_static_buffer(index):
    """C's `gmtime` gives the same address to every caller."""
    gmtime = ctypes.CDLL(None).gmtime
    gmtime.restype = ctypes.POINTER(ctypes.c_int)
    fields = gmtime(ctypes.byref(ctypes.c_long(index)))
    let_others_run()
    return fields[0]


class Troubled(Calls):
    """Sample 5 goes wrong. With `once`, only if that file is not there yet."""

    def __init__(self, trouble, once=None):
        self.trouble, self.once, self.length = trouble, once, 12

    def __getitem__(self, index):
        if index == 5 and not (self.once and self.once.exists()):
            if self.once:
                self.once.touch()
            self.trouble()
        return index


def segfault():
    ctypes.string_at(0)


def hang():
    signal.pause()


def be_killed():
    os.kill(os.getpid(), signal.SIGKILL)


class Refusal(LookupError):
    def __init__(self, code, *, place):
        super().__init__(f"code {code}")
        self.place = place


def refuse():
    raise Refusal(7, place="here")


def speak():
    print("a print")
    warnings.warn("a warning", FutureWarning, stacklevel=1)
    logging.getLogger("hazards").warning("a %s", "record")


LEAKED = []


def leak(index):
    LEAKED.append(np.ones(8 << 20, np.uint8))
    return os.getpid()


def draw_slowly(index):
    let_others_run()
    return index + np.random.rand()


def process_id(index):
    return os.getpid()
