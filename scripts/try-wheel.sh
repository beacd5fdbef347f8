#!/usr/bin/env bash
# Loads images and videos with a wheel, in a new environment whose Python runs on glibc 2.28 and can
# reach no library of this machine, such as its FFmpeg. build-dist.sh calls it.
#   try-wheel.sh WHEEL PYTHON SYSROOT    PYTHON is a package of conda-forge
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset LD_LIBRARY_PATH
"$(dirname "$0")/conda-env.sh" "$work/user" "$2" pip numpy cloudpickle
"$work/user/bin/pip" install --quiet --root-user-action ignore --no-index "$1"
patchelf --set-interpreter "$3/lib64/ld-linux-x86-64.so.2" "$(realpath "$work/user/bin/python")"

mkdir -p "$work"/{videos,pictures}/all
cd "$work/videos/all"
for codec in libx264 libx265 libvpx libvpx-vp9 libaom-av1 mpeg4 mjpeg; do
    ffmpeg -v error -f lavfi -i testsrc2=s=96x64 -frames:v 9 -c:v $codec $codec.mkv 2>/dev/null
done
for container in mpg ts flv wmv ogv gif; do
    ffmpeg -v error -f lavfi -i testsrc2=s=96x64 -frames:v 9 other.$container
done
cd "$work"
for format in jpg png webp tiff; do
    ffmpeg -v error -f lavfi -i testsrc2=s=96x64,format=rgb24 -frames:v 1 pictures/all/a.$format
done

# There is no PATH, so no compiler either.
as_user=(env -i "LD_LIBRARY_PATH=$work/user/lib:$3/lib64" user/bin/python)
"${as_user[@]}" - "$work" "$3" <<'END'
import glob, os, pathlib, sys, forkless
assert os.confstr("CS_GNU_LIBC_VERSION") == "glibc 2.28"
[(images, _)] = forkless.DataLoader(forkless.ImageFolder("pictures"), 4)
assert images.shape == (4, 3, 64, 96)
counts = [forkless.probe(path).frames for path in glob.glob("videos/all/*.mkv")]
assert counts == [9] * 7, counts
loaded = {line.split()[-1] for line in pathlib.Path("/proc/self/maps").read_text().splitlines()}
foreign = [path for path in loaded if ".so" in path and not path.startswith(tuple(sys.argv[1:]))]
assert not foreign and any("forkless.libs/libavcodec" in path for path in loaded), foreign
END
"${as_user[@]}" -m forkless check videos
