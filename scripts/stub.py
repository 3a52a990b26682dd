"""python tests/stub.py: writes lmstudio/__init__.pyi from the functions' own signatures and settings."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path
from typing import get_args, get_origin

import lmstudio

STUB_PATH = Path(lmstudio.__file__).with_suffix(".pyi")
HEADER = '''"""For editors and type checkers. tests/stub.py writes it from the functions themselves."""

from collections.abc import Sequence
from typing import Literal

from lmstudio.core.files import PathLike
'''
# A setting of text takes these too, and keeps them as text.
EXTRA_TYPES = {
    "text_column": "int",
    "label_column": "int",
    "sheet": "int",
    "metadata": "PathLike",
    "encoder": "PathLike",
}


def generate_stub():
    imports, functions = [], []
    for name in lmstudio.__all__:
        value = getattr(lmstudio, name)
        if inspect.isfunction(value) and hasattr(value, "__signature__"):
            node = _expand_signature(value)
            imports += _find_imports(node, inspect.getmodule(value))
            functions.append(ast.unparse(node))
        else:
            imports.append(f"from {value.__module__} import {name}")
    return "\n".join([HEADER, *imports, f"\n__all__ = {lmstudio.__all__}\n__version__: str\n", *functions])


def _expand_signature(function):
    """Its definition, with a keyword for each setting in place of `**options`."""
    (node,) = ast.parse(inspect.getsource(function)).body
    declared_names = {argument.arg for argument in (*node.args.args, *node.args.kwonlyargs)}
    node.decorator_list, node.args.kwarg, node.body = [], None, node.body[:1]
    for name, parameter in inspect.signature(function).parameters.items():
        if name not in declared_names:
            hint = " | ".join(filter(None, (EXTRA_TYPES.get(name), _format_type(parameter.annotation))))
            node.args.kwonlyargs.append(ast.arg(name, ast.parse(hint, mode="eval").body))
    node.args.defaults = [_elide_default(default) for default in node.args.defaults]
    keyword_defaults = [default and _elide_default(default) for default in node.args.kw_defaults]
    node.args.kw_defaults = keyword_defaults + [ast.Constant(...)] * (
        len(node.args.kwonlyargs) - len(keyword_defaults)
    )
    return node


def _elide_default(default):
    return default if isinstance(default, ast.Constant) else ast.Constant(...)


def _format_type(hint):
    if get_origin(hint) is tuple:
        return f"Sequence[{_format_type(get_args(hint)[0])}]"
    if type(None) in get_args(hint):
        return f"{_format_type(get_args(hint)[0])} | None"
    return inspect.formatannotation(hint)


def _find_imports(node, module):
    """Where the function's own module got each name that its annotations use."""
    import_statements = {
        alias.asname or alias.name: ast.unparse(type(statement)(**vars(statement) | {"names": [alias]}))
        for statement in ast.walk(ast.parse(inspect.getsource(module)))
        if isinstance(statement, ast.Import | ast.ImportFrom)
        for alias in statement.names
    }
    used_names = {child.id for child in ast.walk(node) if isinstance(child, ast.Name)} & {
        *import_statements,
        *vars(module),
    }
    return [
        import_statements.get(name, f"from {module.__name__} import {name}") for name in sorted(used_names)
    ]


if __name__ == "__main__":
    STUB_PATH.write_text(generate_stub(), "utf-8")
    for arguments in (["check", "--fix-only", "--unsafe-fixes"], ["format"]):
        subprocess.run([sys.executable, "-m", "ruff", *arguments, STUB_PATH], check=True)
