"""Prints the licences of every crate that is compiled into the wheel, and of the C code in them."""

import json
import re
import subprocess
from pathlib import Path

IS_A_NOTICE = re.compile(r"licen[cs]e|copying|notice|unlicense|readme\.ijg", re.IGNORECASE)


def cargo(arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments.split(), "--locked"], text=True)


def main() -> None:
    tree = cargo("tree -p forkless-py --features video --edges normal --prefix none")
    used = {tuple(line.split()[:2]) for line in tree.splitlines()}
    packages = json.loads(cargo("metadata --format-version 1 --all-features"))["packages"]
    for package in packages:
        name, version = package["name"], package["version"]
        if package["source"] is None or (name, f"v{version}") not in used:
            continue
        print(f"==== {name} {version}, under {package['license']}: {package['repository']}\n")
        folder = Path(package["manifest_path"]).parent
        for path in sorted(folder.rglob("*")):
            if path.is_file() and path.suffix != ".rs" and IS_A_NOTICE.match(path.name):
                print(f"---- {path.relative_to(folder)}\n\n{path.read_text(errors='replace')}")


if __name__ == "__main__":
    main()
