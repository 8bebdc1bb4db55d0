"""Divides runs between the indexed jobs of any batch service."""

import re

from abstraction_jax.errors import UserError
from abstraction_jax.planning import jobs as graph
from abstraction_jax.planning.runs import Run, with_prerequisites


def shard(runs: list[Run], which: str) -> list[Run]:
    """Returns shard "i/n" (from 0) of runs, or with "bases" those that others are built on.

    The shards are disjoint and of about equal work. They depend on the runs alone, not on what is
    finished, so jobs that start at different times agree on them.
    """
    if which == "bases":
        return with_prerequisites(base for run in runs for base in run.prerequisites)
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", which)
    if not match or int(match[1]) >= int(match[2]):
        raise UserError(f"shard must be 'bases', or i/n with i from 0 to n - 1, not {which!r}.")
    loads = [0.0] * int(match[2])
    ours: list[Run] = []
    for job in sorted(graph.jobs(runs, lambda run: False), key=lambda job: (-job.work, job.id)):
        lightest = loads.index(min(loads))
        loads[lightest] += job.work
        ours += job.runs if lightest == int(match[1]) else ()
    return ours
