"""The runs that a command asks for: one experiment, a sweep, or a shard of either."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from abstraction_jax import shipped
from abstraction_jax.errors import UserError
from abstraction_jax.files import Location
from abstraction_jax.planning import jobs
from abstraction_jax.planning.catalog import Catalog
from abstraction_jax.planning.options import parse_all
from abstraction_jax.planning.plan import Experiment, plan
from abstraction_jax.planning.runs import Run, with_prerequisites
from abstraction_jax.planning.sweep import plan_sweep
from abstraction_jax.planning.user_code import with_full_names
from abstraction_jax.settings import listed
from abstraction_jax.variants.code import Code


@dataclasses.dataclass(frozen=True)
class Selection:
    """Checked settings. `runs` are those to have in the end, with their prerequisites."""

    experiments: list[Experiment]
    runs: list[Run]
    catalog: Catalog
    is_whole: bool

    @classmethod
    def of(
        cls,
        sweep: Location | None = None,
        tables: Sequence[str] = (),
        shard: str = "",
        room: float = math.inf,
        **settings: Any,
    ) -> "Selection":
        catalog, options = Catalog(room), parse_all(settings)
        code = Code(options.pop("code", ()))
        options = with_full_names(options, code)
        if sweep:
            path = shipped.locate(sweep)
            experiments = plan_sweep(path, options, catalog, list(map(str, listed(tables))), code)
        elif tables:
            raise UserError("tables picks rows of a sweep, and no sweep is given.")
        else:
            experiments = [plan(options, catalog)]
        runs = with_prerequisites(run for each in experiments for run in each.runs)
        if shard:
            runs = with_prerequisites(jobs.shard(runs, shard))
        return cls(experiments, runs, catalog, is_whole=not shard)

    @property
    def sweep_rows(self) -> dict[str, int]:
        """The first row of the sweep that names each group."""
        return {run.group: e.row for e in reversed(self.experiments) if e.row for run in e.runs}
