"""The libraries whose code is known to be safe on threads. Each entry has a test.

A name is safe if its longest prefix here says so, and whatever has no prefix here is not.
"""

from __future__ import annotations

import _collections_abc
import builtins
import sys
import types


def _words(names: str) -> list[str]:
    return names.split()


def _names(module: str, names: str) -> list[str]:
    return [f"{module}.{name}" for name in names.split()]


# Functions and classes that code may call.
_CALLABLE = [
    *_words(
        "abc array ast base64 binascii bisect bz2 cmath collections colorsys copy csv "
        "dataclasses datetime enum errno fnmatch fractions functools glob gzip hashlib heapq io "
        "itertools json lzma math numbers operator pathlib pickle posixpath genericpath re "
        "statistics string struct tarfile textwrap typing unicodedata xml zipfile zlib"
    ),
    *["builtins", "random", "os.path", "forkless"],
    *_names("os", "listdir scandir walk stat lstat fstat fspath fsdecode fsencode getcwd getenv"),
    *_names("os", "open close pread access readlink sep PathLike"),
    *_names("time", "sleep time time_ns monotonic perf_counter"),
    *_names("contextlib", "closing contextmanager nullcontext suppress ExitStack"),
    *_names("logging", "getLogger debug info warning error exception"),
    *_names("traceback", "format_exc print_exc"),
    *_names("sys", "stdout stderr"),
    *_names("threading", "Lock RLock get_ident"),
    *_names("types", "SimpleNamespace"),
    "warnings.warn",
    *["numpy", "PIL", "cv2", "pandas", "torch", "albumentations", "albucore", "timm.data"],
    *_names("torchvision", "transforms tv_tensors io ops datasets.folder"),
    *_names("torchcodec.decoders", "VideoDecoder _video_decoder.VideoDecoder"),
    *_names("torchcodec", "samplers transforms"),
    *_names("decord", "VideoReader video_reader.VideoReader cpu ndarray"),
]
# Their exceptions: they change the process, or draw from a generator that threads share.
_NOT_CALLABLE = [
    *_names("builtins", "eval exec compile globals __import__ setattr delattr input breakpoint"),
    *_names("functools", "cache lru_cache"),
    *_names("csv", "field_size_limit register_dialect"),
    *_names("forkless", "DataLoader install"),
    *_names(
        "numpy", "set_printoptions printoptions ctypeslib random.mtrand random.set_bit_generator"
    ),
    *_names("numpy.random", "get_bit_generator"),
    *_names("PIL", "ImageShow ImageTk ImageGrab ImageQt"),
    *_names("cv2", "setNumThreads setUseOptimized imshow waitKey ocl cuda dnn"),
    *_names("pandas", "set_option reset_option option_context options read_hdf HDFStore read_sql"),
    *_names("torch", "default_generator use_deterministic_algorithms compile hub"),
    *_names(
        "torch", "set_default_dtype set_default_device set_default_tensor_type set_printoptions"
    ),
    *_names("torch", "cuda mps xpu accelerator backends distributed multiprocessing jit ops _C"),
    *_names("torch", "random.default_generator random.fork_rng utils autograd.set_detect_anomaly"),
    *_names("timm.data", "create_loader loader readers"),
    "torchvision.io.VideoReader",
]
_EXCEPTIONS_TO_THOSE = [
    *_names("torch.utils.data", "get_worker_info default_collate default_convert Dataset"),
    *_names("torch.utils.data", "_utils.worker.get_worker_info _utils.collate dataset"),
    *_names("torch.utils.data", "dataloader.default_collate IterableDataset"),
    *_names("torch.distributed", "get_rank get_world_size is_available is_initialized"),
    *_names("torch.distributed.distributed_c10d", "get_rank get_world_size is_initialized"),
    # Seeding a GPU does nothing in a worker.
    *_names("torch.cuda", "is_available manual_seed manual_seed_all"),
    "torch.utils._pytree",
    *_names("timm.data.loader", "_worker_init fast_collate"),
]
# Frameworks give these as `worker_init_fn`. They only seed, by way of code that cannot be followed.
SAFE_FUNCTIONS = frozenset(
    {
        "lightning.fabric.utilities.seed.pl_worker_init_function",
        "lightning_fabric.utilities.seed.pl_worker_init_function",
        "transformers.trainer_utils.seed_worker",
    }
)

# Classes whose objects a dataset may hold, with all their methods.
_HOLDABLE = [
    *_words(
        "builtins collections datetime decimal enum fractions pathlib re array operator "
        "functools itertools types typing abc _abc io _io mmap argparse uuid logging "
        "_thread.lock _thread.RLock random _random ctypes multiprocessing.sharedctypes"
    ),
    *["multiprocessing.managers", "multiprocessing.synchronize", "tarfile", "zipfile"],
    *["numpy", "pandas", "pyarrow", "PIL", "albumentations", "forkless"],
    *_names("torch", "Tensor Size dtype device Generator layout memory_format _C _tensor"),
    *_names("torch.nn.modules", "module container linear.Identity"),
    *_names("torch.utils.data", "dataset"),
    *_names("torchvision", "transforms tv_tensors"),
    *_names("torchvision.datasets", "vision folder cifar mnist svhn stl10 imagenet voc cityscapes"),
    *_names("torchvision.datasets", "usps celeba flowers102 food101 oxford_iiit_pet eurosat dtd"),
    *_names("timm.data", "transforms auto_augment random_erasing mixup dataset.ImageDataset"),
    *_names("timm.data.readers", "reader reader_image_folder reader_image_tar reader_image_in_tar"),
]
# They may hold an open file, or a library that is not safe on threads.
_NOT_HOLDABLE = ["pandas.io", "pyarrow.lib.NativeFile"]

# Methods, of whatever object, that reach beyond it.
UNSAFE_ATTRIBUTES = frozenset(
    "share_memory_ __globals__ __subclasses__ __closure__ data_ptr setflags writeable".split()
)

_CAN_BE_CALLED = (
    dict.fromkeys(_CALLABLE, True)
    | dict.fromkeys(_NOT_CALLABLE, False)
    | dict.fromkeys(_EXCEPTIONS_TO_THOSE, True)
)
_CAN_BE_HELD = dict.fromkeys(_HOLDABLE, True) | dict.fromkeys(_NOT_HOLDABLE, False)
_PACKAGES = {name.split(".")[0] for name in (*_CALLABLE, *_HOLDABLE)} | sys.stdlib_module_names
# The C modules behind those above.
_PUBLIC_NAMES = {
    "posix": "os",
    "_warnings": "warnings",
    "_thread": "threading",
    "_pickle": "pickle",
}


_PYTHONS_OWN = {
    kind
    for module in (builtins, types, _collections_abc)
    for kind in vars(module).values()
    if isinstance(kind, type)
}


def module_of(kind: type) -> str:
    """A class from C or Rust that names no module says "builtins", though it is not Python's."""
    module = str(kind.__module__)
    return "" if module == "builtins" and kind not in _PYTHONS_OWN else module


def is_a_library(module: str) -> bool:
    """Whether this table decides about the module. The code of any other is read."""
    return module.split(".")[0] in _PACKAGES


def can_be_called(name: str) -> bool:
    package, _, rest = name.partition(".")
    return _look_up(_CAN_BE_CALLED, f"{_PUBLIC_NAMES.get(package, package.lstrip('_'))}.{rest}")


def can_be_held(name: str) -> bool:
    return _look_up(_CAN_BE_HELD, name)


def _look_up(table: dict[str, bool], name: str) -> bool:
    while name and name not in table:
        name = name.rpartition(".")[0]
    return table.get(name, False)
