"""The column of a closed form that keeps its examples, and so can be updated."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

import jax
import numpy as np

from abstraction_jax.data import kinds, pixels
from abstraction_jax.data.card import TaskCard, marks
from abstraction_jax.data.examples import SOUNDS, TEXTS
from abstraction_jax.models import base
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.models.base import Base, Lateral, Layers
from abstraction_jax.models.closed_form import features
from abstraction_jax.models.closed_form.examples import Sketched
from abstraction_jax.models.closed_form.features import Role, Scaling
from abstraction_jax.models.closed_form.linear import INPUT, layer_key
from abstraction_jax.models.closed_form.novelty import Familiarity
from abstraction_jax.models.closed_form.solution import LeftOut, Output, Solution
from abstraction_jax.models.column import LOGITS, Column
from abstraction_jax.models.footprint import Footprint
from abstraction_jax.models.network import Params
from abstraction_jax.models.pretrained import pooling


def roles_of(card: TaskCard, arch: Architecture, bases: Sequence[Base]) -> dict[str, Role]:
    """Returns the role of each layer that a closed form reads."""
    roles = []
    inner = Role.FRAMES if card.kind == SOUNDS else Role.INNER
    for each in bases:
        roles += [Role.CENTRE if n.endswith(pooling.CENTRE) else inner for n in each.layers]
        if not isinstance(each, Column):  # The last layer of one of ours suits only its own task.
            roles[-1] = Role.SENTENCE if card.kind == TEXTS else Role.LAST
    of_input = Role.TABLE if kinds.of(card).IS_TABULAR else Role.INNER
    by_name = {layer_key(place): role for place, role in enumerate(roles)}
    return by_name | ({INPUT: of_input} if arch.reads_input else {})


def named_layers(arch: Architecture, inputs: Any, layers: Sequence[Any]) -> dict[str, Any]:
    """Names the layers of all the bases as `roles_of` does, and adds the input if it is read."""
    named = {layer_key(place): units for place, units in enumerate(layers)}
    if arch.reads_input:
        named[INPUT] = pixels.as_float(inputs).reshape(len(inputs), -1)
    return named


def params_of(solution: Solution, class_weight: str) -> Params:
    """Returns a solution as the nested dicts of arrays that a model file holds."""

    def as_dicts(value: Any) -> Any:
        value = value._asdict() if isinstance(value, tuple) else value  # type: ignore[attr-defined]
        if not isinstance(value, Mapping):
            return np.asarray(value)
        return {name: part for name, each in value.items() if _has_arrays(part := as_dicts(each))}

    names = (field.name for field in dataclasses.fields(solution) if field.name != "roles")
    return as_dicts({"class_weight": class_weight} | {n: getattr(solution, n) for n in names})


def _has_arrays(tree: Any) -> bool:
    return bool(jax.tree.leaves(tree))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class KernelColumn(Column):
    """Its `params` are a `Solution`, and the `class_weight` that an update is to use."""

    @functools.cached_property
    def solution(self) -> Solution:
        roles, stored = roles_of(self.task, self.arch, self.bases), self.params
        parts: dict[str, Any] = {
            "examples": Sketched(**stored["examples"]),
            "scalings": {name: Scaling(**stored["scalings"][name]) for name in roles},
            "output": Output(**stored["output"]),
            "left_out": LeftOut(**stored["left_out"]),
            "familiarity": Familiarity(**stored["familiarity"]),
        }
        arrays = {name: value for name, value in stored.items() if name != "class_weight"}
        return Solution(roles, **arrays | parts)

    def digest_on(self, bases: list[str]) -> str:
        """Leaves out the examples' notes, so that the same photos by other names give one id."""
        params = {**self.params, "examples": {**self.params["examples"], "notes": {}}}
        return Column.digest_on(dataclasses.replace(self, params=params), bases)

    @property
    def layers(self) -> dict[str, int]:
        return {}

    @property
    def footprint(self) -> Footprint:
        trained = self.solution.coefficients.size + len(self.task.classes)
        stored = sum(leaf.size for leaf in jax.tree.leaves(self.params))
        return Footprint(trained, stored, (), sum(self._widths.values()), 0, 2 * stored)

    def lateral(self, found: Mapping[str, Layers]) -> Lateral:
        return dict(enumerate(base.every_layer(self.bases, found)))

    def apply(self, inputs: Any, lateral: Lateral) -> dict[str, Any]:
        return {LOGITS: self.solution.answer(self._read(inputs, lateral), with_novelty=False)[0]}

    def run(self, inputs: np.ndarray, lateral: Lateral) -> Layers:
        return self.apply(inputs, lateral)

    @property
    def has_novelty(self) -> bool:
        return self.solution.examples.size > 0

    def with_novelty(self, inputs: Any, lateral: Lateral) -> tuple[Any, Any]:
        return self.solution.answer(self._read(inputs, lateral), self.has_novelty)

    def embed(self, inputs: np.ndarray, lateral: Lateral) -> np.ndarray:
        return self.solution.embed(self._read(inputs, lateral))

    def anonymous(self) -> "KernelColumn":
        """Returns it without its examples' names and hashes, nor a table's rows if it can."""
        solution = self.solution
        examples = solution.examples._replace(hashes=0 * solution.examples.hashes, notes={})
        changes: dict[str, Any] = {"examples": examples}
        if Role.TABLE in solution.roles.values() and not solution.gamma:
            changes["coefficients"] = solution.weights
            changes["examples"] = examples.take(slice(0))
            changes["left_out"] = LeftOut(*(each[:0] for each in solution.left_out))
        params = params_of(dataclasses.replace(solution, **changes), class_weight="")
        card = dataclasses.replace(self.task, seen=b"", mark=next(marks(self.task)))
        return dataclasses.replace(self, task=card, params=params)

    def parameter_shapes(self) -> dict[str, Any]:
        solution, widths, classes = self.solution, self._widths, len(self.task.classes)
        count, given = solution.examples.size, jax.tree.map(np.shape, self.params)
        has_weights = not solution.gamma and len(solution.coefficients) != count
        examples = jax.tree.map(lambda leaf: (count, *leaf.shape[1:]), self.params["examples"])
        output: dict[str, Any] = {"slope": (), "offsets": (classes,)}
        if names := solution.output.name_vectors:
            output["name_vectors"] = {name: (widths[name], classes) for name in names}
        return {
            **dict.fromkeys(("class_weight", "learned", "gamma"), ()),
            **dict.fromkeys(("penalties", "intercept"), (classes,)),
            "examples": examples | {"sketches": {n: (count, w) for n, w in widths.items()}},
            "layer_weights": dict.fromkeys(widths, ()),
            "scalings": {
                name: dict(zip(Scaling._fields, [(width,)] * 3 + [()] * 2, strict=True))
                for name, width in widths.items()
            },
            "coefficients": (sum(widths.values()) if has_weights else count, classes),
            "output": output,
            "left_out": dict.fromkeys(LeftOut._fields, (count,)),
            "familiarity": {"slopes": (4,), "of_left_out": given["familiarity"]["of_left_out"][:1]},
        }

    @property
    def _widths(self) -> dict[str, int]:
        """The width of each layer's sketch."""
        widths = [width for each in self.bases for width in each.layers.values()]
        widths += [math.prod(self.preprocessing.shape)] * self.arch.reads_input
        roles = self.solution.roles.items()
        return {n: features.sketch_width(w, r) for (n, r), w in zip(roles, widths, strict=True)}

    def _read(self, inputs: Any, lateral: Lateral) -> dict[str, Any]:
        return named_layers(self.arch, inputs, [*lateral.values()])


def knows_its_examples(column: Column) -> TypeGuard[KernelColumn]:
    return isinstance(column, KernelColumn) and bool(column.solution.examples.notes)
