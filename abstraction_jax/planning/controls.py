"""The runs that a block is compared with."""

import bisect
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from abstraction_jax.errors import UserError, require_range, suggestion
from abstraction_jax.models.architecture import MAX_WIDTH, Architecture
from abstraction_jax.models.footprint import footprint_of
from abstraction_jax.planning.runs import Base, Run, all_bases
from abstraction_jax.training.recipe import Recipe

CARRIED = ("finetune", "multitask", "ewc")  # One network, which goes on from task to task.
CONTROLS = ("scratch", "same_size", "random_bases", "base_as_is", "output_only", *CARRIED)
NEED_OLD_DATA = ("multitask", "ewc")
FINETUNE_DROPOUT = 0.5
EWC_STRENGTH = 1000.0


def asked_for(options: Mapping[str, Any], has_old_data: bool) -> tuple[str, ...]:
    """Returns the controls to run. `all` stands for those that are possible."""
    known = (*CONTROLS, "all", "none")
    names = {name.lower() for name in options.get("controls", ("scratch",))}
    for name in sorted(names):
        if name not in known:
            raise UserError(
                f"Unknown control {name!r}.{suggestion(name, known)} "
                f"Choose from {', '.join(known)}."
            )
        if name in NEED_OLD_DATA and not has_old_data:
            raise UserError(
                f"The control {name} needs the old tasks' examples, which a model file lacks. "
                "Name the bases by their data."
            )
    possible = (name for name in CONTROLS if has_old_data or name not in NEED_OLD_DATA)
    return tuple(name for name in possible if names & {name, "all"})


@dataclasses.dataclass(frozen=True)
class Rivals:
    """Makes the first repetition of each control for one block.

    Attributes:
        block: before its search for a rate.
        judge: the block on all its bases, which tells which base to fine-tune.
        plain: the architecture of a network from scratch.
        recipe: returns the block's recipe, with the defaults that suit some architectures.
        strengths: of elastic weight consolidation.
    """

    block: Run
    judge: Run
    plain: Architecture
    recipe: Callable[[Sequence[Architecture]], Recipe]
    strengths: Sequence[float]

    def of(self, name: str, earlier: Sequence[Run] = ()) -> list[Run]:
        """Returns a control's variants. Those of a carried one go on from the `earlier` ones."""
        block = self.block
        match name:
            case "scratch":
                return [self._alone(self.plain, "")]
            case "same_size":
                return [self._alone(_of_the_same_size(self.plain, block), name)]
            case "random_bases":
                return [dataclasses.replace(block, control=name)]
            case "output_only":
                arch = dataclasses.replace(block.arch, widths=(0,) * len(block.arch.widths))
                return [dataclasses.replace(block, control=name, arch=arch)]
            case "base_as_is":
                return [dataclasses.replace(self._from_a_base(name), judge=None, start=None)]
        variants = self._variants(self._from_a_base(name))
        for i, last in enumerate(earlier):
            variants[i] = dataclasses.replace(
                variants[i], arch=last.arch, bases=all_bases([last]), start=last, judge=None
            )
        return variants

    def _alone(self, arch: Architecture, control: str) -> Run:
        return Run(self.block.task, arch, self.recipe([arch]), self.block.seed, control=control)

    def _from_a_base(self, control: str) -> Run:
        """Until the base is chosen, the run has the architecture of the largest."""
        roots: list[Base] = [base for base in self.block.bases if not base.outline.arch.is_block]
        largest = max(roots, key=lambda base: base.outline.size.stored)
        return dataclasses.replace(
            self._alone(largest.outline.arch, control),
            recipe=self.recipe([base.outline.arch for base in roots]),
            bases=self.block.bases,
            start=largest if len(roots) == 1 else None,
            judge=None if len(roots) == 1 else self.judge,
        )

    def _variants(self, run: Run) -> list[Run]:
        if run.control == "finetune":
            rates = (0.0, run.recipe.dropout or FINETUNE_DROPOUT)
            recipes = (dataclasses.replace(run.recipe, dropout=rate) for rate in rates)
            return [dataclasses.replace(run, recipe=recipe) for recipe in recipes]
        if run.control == "ewc":
            for strength in self.strengths:
                require_range("ewc_strength", strength, 1e-6, 1e12)
            return [dataclasses.replace(run, ewc_strength=s) for s in sorted(set(self.strengths))]
        return [run]


def _of_the_same_size(plain: Architecture, block: Run) -> Architecture:
    """Scales a network to the block's number of parameters, or as near as can be.

    An RBF network's centres count too: by its output weights alone it would be enormous.
    """
    card, target = block.task.card, block.outline.size.parameters

    def excess(widths: tuple[int, ...]) -> int:
        arch = dataclasses.replace(plain, widths=widths)
        return footprint_of(arch, card.shape, len(card.classes)).stored - target

    def fitted(fixed: tuple[int, ...], free: tuple[int, ...]) -> list[tuple[int, ...]]:
        """Returns the widths just below and just above the target, with `free` in proportion."""

        def scaled(first: int) -> tuple[int, ...]:
            return (*fixed, *(max(round(first * width / free[0]), 1) for width in free))

        most = 2
        while most < MAX_WIDTH and excess(scaled(most)) < 0:
            most *= 4
        above = bisect.bisect(range(most), 0, lo=1, key=lambda first: excess(scaled(first)))
        return [scaled(max(above - 1, 1)), scaled(above)]

    found = fitted((), plain.widths)
    if len(plain.widths) > 1:  # The first layer moves in large steps, so the others fill the gap.
        found += fitted(found[0][:1], plain.widths[1:])
    return dataclasses.replace(plain, widths=min(found, key=lambda widths: abs(excess(widths))))
