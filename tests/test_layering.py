"""Imports point down only, and the lower floors are pure."""

import ast

import pytest
from samples import REPOSITORY

PACKAGE = REPOSITORY / "abstraction_jax"
FLOORS = ["data", "stimulus", "models", "training", "planning", "store", "execution", "api", "cli"]
IMPURE = {"absl", "logging", "os", "pathlib", "sys", "time", "abstraction_jax.files"}
GENERATOR = ("geometry", "shapes", "figures", "drawing", "stimuli")


def imports(paths):
    found = set()
    for node in (node for path in paths for node in ast.walk(ast.parse(path.read_text()))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            found |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    assert found
    return found


@pytest.mark.parametrize("floor", FLOORS[:-1])
def test_a_floor_imports_none_above_it(floor):
    above = ("absl", *(f"abstraction_jax.{name}" for name in FLOORS[FLOORS.index(floor) + 1 :]))
    assert not [name for name in imports((PACKAGE / floor).rglob("*.py")) if name.startswith(above)]


def test_models_training_and_the_generator_are_pure():
    paths = [*PACKAGE.glob("models/*.py"), *PACKAGE.glob("training/*.py")]
    assert not imports(paths + [PACKAGE / "data" / f"{name}.py" for name in GENERATOR]) & IMPURE
