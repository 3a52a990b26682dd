"""Structural checks on the source that the import contracts do not cover."""

import ast
import inspect
from graphlib import TopologicalSorter
from pathlib import Path

import stub

import lmstudio

PACKAGE = Path(lmstudio.__file__).parent
TREES = {path: ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")}


def find_nodes(node_type, trees=None):
    return [
        node for tree in trees or TREES.values() for node in ast.walk(tree) if isinstance(node, node_type)
    ]


def test_import_graph_is_acyclic():
    trees = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): tree
        for path, tree in TREES.items()
    }
    imported = {
        module: {
            qualified_name
            if (qualified_name := f"{statement.module}.{name.name}") in trees
            else statement.module
            for statement in find_nodes(ast.ImportFrom, [tree])
            for name in statement.names
        }
        for module, tree in trees.items()
    }
    assert set(TopologicalSorter(imported).static_order()) > trees.keys()


def test_kernels_have_docstrings():
    kernels = [
        node for node in find_nodes(ast.FunctionDef) if "kernel" in map(ast.unparse, node.decorator_list)
    ]
    assert len(kernels) > 20
    assert [node.name for node in kernels if not ast.get_docstring(node)] == []


def test_stub_is_up_to_date():
    """On failure, run scripts/stub.py."""
    actual, expected = ast.parse(stub.STUB_PATH.read_text("utf-8")), ast.parse(stub.generate_stub())
    for node_type in (ast.FunctionDef, ast.Assign):
        assert list(map(ast.unparse, find_nodes(node_type, [actual]))) == list(
            map(ast.unparse, find_nodes(node_type, [expected]))
        )


def test_public_signature_lists_option_keywords():
    assert {"min_count", "keep_case", "discount"} <= inspect.signature(lmstudio.train).parameters.keys()
    assert "keep_case: Count The and the" in lmstudio.train.__doc__
    assert lmstudio.__version__[0].isdigit()
