"""What import-linter cannot see of the package's layers."""

import ast

from support import ROOT

PACKAGE = ROOT / "crates/forkless-py/python/forkless"


def test_subpackages_take_only_the_native_module_from_the_top():
    taken = {
        alias.name
        for path in PACKAGE.glob("*/**/*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module == "forkless"
        for alias in node.names
    }
    assert taken == {"_native"}
