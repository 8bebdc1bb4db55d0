"""The runs that a command asks for: one experiment, a sweep, or a shard of either."""

import dataclasses
import math
import time
from collections.abc import Sequence
from typing import Any

from abstraction_jax import shipped
from abstraction_jax.data import kinds
from abstraction_jax.errors import UserError
from abstraction_jax.files import Location
from abstraction_jax.models.pretrained.network import Summary
from abstraction_jax.planning import jobs
from abstraction_jax.planning.catalog import Catalog
from abstraction_jax.planning.options import parse_all
from abstraction_jax.planning.plan import Experiment, plan
from abstraction_jax.planning.runs import Run, with_prerequisites
from abstraction_jax.planning.sweep import plan_sweep
from abstraction_jax.planning.user_code import with_full_names
from abstraction_jax.settings import parse
from abstraction_jax.variants.code import Code


@dataclasses.dataclass(frozen=True)
class Selection:
    """Checked settings. `runs` are those to have in the end, with their prerequisites."""

    experiments: list[Experiment]
    runs: list[Run]
    catalog: Catalog
    is_whole: bool
    tables: tuple[str, ...] = ()  # The labels of the sweep's rows, if some were picked.
    seconds: float = 0.0  # The time taken to read the data and open the bases.

    @classmethod
    def of(
        cls,
        sweep: Location | None = None,
        tables: Sequence[str] = (),
        shard: str = "",
        room: float = math.inf,
        examined: Sequence[Summary] = (),
        typed: Sequence[str] = (),
        tested: bool = True,
        **settings: Any,
    ) -> "Selection":
        """Plans the settings. One that is named in `typed` is refused if it has no effect."""
        started = time.perf_counter()
        catalog, options = Catalog(room, examined), parse_all(settings)
        code = Code(options.pop("code", ()))
        options = with_full_names(options, code)
        labels = parse(tuple, "tables", tables)
        if sweep:
            path = shipped.locate(sweep)
            experiments = plan_sweep(path, options, catalog, labels, code)
        elif tables:
            raise UserError("tables picks rows of a sweep, and no sweep is given.")
        else:
            experiments = [plan(options, catalog, tested)]
        for name in (name for name in typed if name in options):
            _require_effect(name, experiments)
        runs = with_prerequisites(run for each in experiments for run in each.runs)
        if shard:
            runs = with_prerequisites(jobs.shard(runs, shard))
        return cls(experiments, runs, catalog, not shard, labels, time.perf_counter() - started)

    @property
    def advice(self) -> list[str]:
        """Sentences on what would suit the user's data better than our own networks do."""
        if any(run.pretrained for run in self.runs):
            return []
        cards = (task.card for task in self.catalog.datasets)
        return sorted({kinds.of(card).advice(card) for card in cards} - {""})

    @property
    def sweep_rows(self) -> dict[str, int]:
        """The first row of the sweep that names each group."""
        return {run.group: e.row for e in reversed(self.experiments) if e.row for run in e.runs}


def _require_effect(name: str, experiments: Sequence[Experiment]) -> None:
    if all(name in each.overridden for each in experiments):
        raise UserError(
            f"--{name} would be ignored, since every selected row of the sweep sets it. Remove it, "
            "or change the sweep."
        )
    # A --base_ flag is accepted even if no base is trained here.
    if not (name.startswith("base_") or any(name in each.used for each in experiments)):
        raise UserError(
            f"--{name} would be ignored, since nothing that you ask for uses it. Remove it, or see "
            "--helpfull for what it is for."
        )
