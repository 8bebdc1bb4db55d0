"""Finds the part of a Python file that one of its names depends on.

A variant is named by a digest of that part. So editing it, or a helper that it calls, gives it a
new name, while comments, layout and the file's other variants do not.
"""

import ast
from collections.abc import Iterator
from typing import NamedTuple

_MAIN_GUARD = "__name__ == '__main__'"


class Statement(NamedTuple):
    source: str  # Without comments, and in one layout.
    defines: frozenset[str]  # It is empty for a call or a loop, which may change anything.
    uses: frozenset[str]


def statements(module: ast.Module) -> list[Statement]:
    ours = {node.name for node in module.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    return [
        Statement(ast.unparse(node), frozenset(_defined(node, ours)), _names(node))
        for node in _with_single_imports(module.body)
        if not _has_no_effect(node)
    ]


def source_of(name: str, file: list[Statement]) -> list[str]:
    """Returns the statements that decide what `name` is, in the file's order."""
    needed, before = {name}, set[str]()
    while needed != before:
        before = needed
        found = [each for each in file if not each.defines or each.defines & needed]
        needed = needed.union(*(each.uses for each in found))
    return [each.source for each in found]


def imported_modules(module: ast.Module) -> Iterator[str]:
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module


def _with_single_imports(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        if isinstance(node, ast.Import):
            yield from (ast.Import([alias]) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (ast.ImportFrom(node.module, [alias], node.level) for alias in node.names)
        else:
            yield node


def _has_no_effect(node: ast.stmt) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    is_guarded = isinstance(node, ast.If) and ast.unparse(node.test) == _MAIN_GUARD
    return is_docstring or (is_guarded and not getattr(node, "orelse", None))


def _defined(node: ast.stmt, ours: set[str]) -> set[str]:
    match node:
        case ast.FunctionDef() | ast.ClassDef():
            # A decorator from the same file may register the function where other code reads it.
            is_registered = any(_names(decorator) & ours for decorator in node.decorator_list)
            return set() if is_registered else {node.name}
        case ast.Import([alias]) | ast.ImportFrom(names=[alias]) if alias.name != "*":
            return {alias.asname or alias.name.partition(".")[0]}
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return {name}
    return set()


def _names(node: ast.AST) -> frozenset[str]:
    return frozenset(each.id for each in ast.walk(node) if isinstance(each, ast.Name))
