"""The run graph: which runs are missing, which train together, and which matter most."""

import collections
import dataclasses
import functools
import math
import re
from collections.abc import Callable, Hashable, Iterable, Mapping

from abstraction_jax.errors import UserError
from abstraction_jax.planning import costs
from abstraction_jax.planning.runs import Run, with_prerequisites
from abstraction_jax.variants import registry

# Padding a layer beyond these sizes would cost an accelerator more than a pack of its own.
_WIDEST_PADDED_LAYER = 128
_WIDEST_PADDED_INPUT = 2048

Holdings = Mapping[Hashable, int]  # Bytes, by what they hold. Jobs share what has the same name.


@dataclasses.dataclass(frozen=True)
class Job:
    """The repetitions of one group that were asked for. With `cache`, it caches activations."""

    runs: tuple[Run, ...]
    cache: bool = True
    on_accelerator: bool = False

    @property
    def first(self) -> Run:
        return self.runs[0]

    @property
    def id(self) -> str:
        return self.first.group

    @functools.cached_property
    def memory(self) -> int:
        return costs.memory(self.first, len(self.runs), self.cache)

    @functools.cached_property
    def device_holdings(self) -> Holdings:
        if not self.on_accelerator:
            return {self.id: self.memory}
        shared = costs.shared_on_an_accelerator(self.first, self.cache)
        return shared | {self.id: self.memory - sum(shared.values())}

    @functools.cached_property
    def host_holdings(self) -> Holdings:
        if not self.on_accelerator:
            return {self.id: self.memory}
        run, data = self.first, costs.data_bytes(self.first.task)
        # Only the activations of pretrained bases pass through the host.
        memory = costs.memory(run, len(self.runs), cache=bool(run.pretrained))
        return {run.task: data, self.id: memory - data}

    @property
    def work(self) -> float:
        epochs = self.first.recipe.likely_epochs(self.first.sizes.train)
        return len(self.runs) * costs.epoch_work(self.first) * epochs

    @functools.cached_property
    def shape(self) -> Hashable:
        """Equal for jobs that can advance in one program."""
        run, recipe = self.first, self.first.recipe
        data = (run.task.card.shape, len(run.task.card.classes), run.task.bytes_per_value)
        batches = (run.sizes.train, recipe.batch_size, recipe.min_epoch_steps)
        bases = tuple((base.arch, base.shape, base.footprint.units) for base in run.reads)
        # What a run takes from its start or judge is not known yet, so it must be the same one.
        past = [run.control, *(each.id for each in (run.start, run.judge) if each)]
        switches = tuple(sorted(recipe.switches))
        if self.on_accelerator and _can_be_padded(run):
            layers = tuple(run.arch.hidden), tuple(costs.lateral_widths(run))
            return (run.arch.kind, data, batches, switches, layers, self.cache)
        return (run.arch, data, batches, switches, bases, tuple(past), self.cache)


def _can_be_padded(run: Run) -> bool:
    """Tells whether a network is small, and whether units of zero leave its arithmetic alone."""
    is_dense_with_relus = run.arch.kind in ("NN", "BA") and not run.arch.settings
    # A user's optimiser may use a layer's shape, as the random numbers of dropout do.
    ignores_shapes = not (registry.is_variant(run.recipe.optimizer) or run.recipe.dropout)
    if not (is_dense_with_relus and ignores_shapes) or run.control or run.start or run.judge:
        return False
    inputs = [math.prod(run.task.card.shape) * run.arch.reads_input]
    inputs += costs.lateral_widths(run).values()
    return max(run.arch.widths) <= _WIDEST_PADDED_LAYER and max(inputs) <= _WIDEST_PADDED_INPUT


def total_bytes(holdings: Iterable[Holdings]) -> int:
    """Returns the memory of several jobs together, in which what they share counts once."""
    return sum({name: size for each in holdings for name, size in each.items()}.values())


def missing(runs: list[Run], is_finished: Callable[[Run], bool]) -> list[Job]:
    """Returns the unfinished groups. Those that start the longest chain of work come first."""
    groups = collections.defaultdict(list)
    for run in runs:
        groups[run.group].append(run)
    left = [
        Job(tuple(sorted(group, key=lambda run: run.repetition)))
        for group in groups.values()
        if not all(map(is_finished, group))
    ]
    longest_path: dict[str, float] = collections.defaultdict(float)
    for job in reversed(left):
        longest_path[job.id] += job.work
        for base in job.first.prerequisites:
            longest_path[base.group] = max(longest_path[base.group], longest_path[job.id])
    return sorted(left, key=lambda job: -longest_path[job.id])


def within_memory(job: Job, room: int, cache: bool) -> Job:
    """Chooses, once for a job, whether to cache activations. `room` is what one job may take."""
    # Compiled code cannot run another framework's network, so its activations are always held.
    for wanted in (cache, False):
        choice = dataclasses.replace(job, cache=wanted or bool(job.first.pretrained))
        if choice.memory <= room:
            return choice
    raise UserError(
        f"{job.first} needs {(choice.memory - room) / 1e9:.2f} GB more memory than the budget"
        f"{'' if choice.cache else ', even without cached activations'}. Raise --memory_gb, or ask "
        "for less."
    )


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
    for job in sorted(missing(runs, lambda run: False), key=lambda job: (-job.work, job.id)):
        lightest = loads.index(min(loads))
        loads[lightest] += job.work
        ours += job.runs if lightest == int(match[1]) else ()
    return ours
