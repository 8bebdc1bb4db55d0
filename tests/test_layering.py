"""Imports point down only, folders stay small, and the lower floors are pure."""

import ast
import graphlib

import pytest
from samples import REPOSITORY

PACKAGE = REPOSITORY / "abstraction_jax"
FLOORS = [
    *("variants", "data", "stimulus", "models", "training", "planning", "store"),
    *("learning", "execution", "report", "paper", "api", "cli"),
]
IMPURE = {"absl", "logging", "os", "pathlib", "sys", "time", "abstraction_jax.files"}
READS_FILES = (
    "abstraction_jax.models.model_file",
    "abstraction_jax.models.pretrained",
    "abstraction_jax.models.onnx_export",
)


def imports(path):
    found = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            found |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return found


IMPORTS = {
    ".".join(path.relative_to(REPOSITORY).with_suffix("").parts).removesuffix(".__init__"): (
        imports(path)
    )
    for path in PACKAGE.rglob("*.py")
}


def modules_of(*floors):
    found = [name for name in IMPORTS if name.partition(".")[2].partition(".")[0] in floors]
    assert found
    return found


def test_every_folder_is_a_floor():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(FLOORS)


@pytest.mark.parametrize("floor", FLOORS[:-1])
def test_a_floor_imports_none_above_it(floor):
    above = {"absl", *modules_of(*FLOORS[FLOORS.index(floor) + 1 :])}
    assert not {name: IMPORTS[name] & above for name in modules_of(floor) if IMPORTS[name] & above}


def test_there_is_no_import_cycle():
    inside = set(modules_of(*FLOORS))
    graph = {name: IMPORTS[name] & inside - {name} for name in inside}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(inside)


def test_no_folder_has_more_than_14_modules():
    folders = {path.parent for path in PACKAGE.rglob("*.py")}
    assert not [folder for folder in folders if len(list(folder.glob("[!_]*.py"))) > 14]


def test_models_training_and_the_generator_are_pure():
    pure = (
        n for n in modules_of("stimulus", "models", "training") if not n.startswith(READS_FILES)
    )
    assert not [name for name in pure if IMPORTS[name] & IMPURE]
