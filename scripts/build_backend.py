"""What pip builds the package with: maturin, with video wherever FFmpeg's headers are installed.

FORKLESS_VIDEO=1 makes their absence an error, and FORKLESS_VIDEO=0 leaves video out.
"""

from __future__ import annotations

import ctypes.util
import glob
import os
import shutil
import subprocess
import tarfile
import tempfile
from typing import Any

import maturin
from maturin import *  # noqa: F403

os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"
# FFmpeg 4.4 and later.
LIBRARIES = ["libavcodec >= 58.134", "libavformat", "libavutil", "libswscale"]


def has_ffmpeg() -> bool:
    if not shutil.which("pkg-config"):
        return False
    return subprocess.run(["pkg-config", "--exists", *LIBRARIES], check=False).returncode == 0


def has_libclang() -> bool:
    """The bindings to FFmpeg are generated with it."""
    places = ["/usr/lib*/llvm*/lib*/libclang[.-]*so*", "/usr/lib*/libclang.so*"]
    found = [path for place in places for path in glob.glob(place) if "-cpp" not in path]
    return bool(found or os.environ.get("LIBCLANG_PATH") or ctypes.util.find_library("clang"))


def with_video(settings: dict[str, Any] | None) -> dict[str, Any]:
    wish = os.environ.get("FORKLESS_VIDEO")
    is_possible = ("FFMPEG_DIR" in os.environ or has_ffmpeg()) and has_libclang()
    arguments = maturin.get_maturin_pep517_args(settings)
    if wish != "0" and (wish == "1" or is_possible):
        arguments = [*arguments, "--features", "video"]
    return {**(settings or {}), "maturin.build-args": arguments}


def build_wheel(
    wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None
) -> str:
    return str(
        maturin.build_wheel(wheel_directory, with_video(config_settings), metadata_directory)
    )


def build_editable(
    wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None
) -> str:
    return str(
        maturin.build_editable(wheel_directory, with_video(config_settings), metadata_directory)
    )


def build_sdist(sdist_directory: str, config_settings: Any = None) -> str:
    """maturin leaves some crates out but not their part of the lock file, which `--locked` refuses."""
    name = str(maturin.build_sdist(sdist_directory, config_settings))
    path, stem = os.path.join(sdist_directory, name), name.removesuffix(".tar.gz")
    with tempfile.TemporaryDirectory() as folder:
        tree = os.path.join(folder, stem)
        subprocess.run(["tar", "-xf", path, "-C", folder], check=True)
        subprocess.run(["cargo", "update", "--quiet", "--workspace"], cwd=tree, check=True)
        with tarfile.open(path, "w:gz") as archive:
            archive.add(tree, stem)
    return name
