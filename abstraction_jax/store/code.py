"""Keeps a copy of the user's code, for batch jobs and for models that outlive their file."""

from collections.abc import Iterable

from abstraction_jax import files
from abstraction_jax.planning.runs import Run, with_prerequisites
from abstraction_jax.planning.tasks import StimulusTask
from abstraction_jax.store.workdir import Store
from abstraction_jax.variants import registry


def copies(runs: Iterable[Run]) -> dict[str, registry.File]:
    """Returns the files that runs need, by their copies' paths inside a work directory."""
    names: set[object] = set()
    for run in with_prerequisites(runs):
        names |= {run.recipe.optimizer, isinstance(run.task, StimulusTask) and run.task.name}
        for arch in filter(None, [run.arch, *(base.outline.arch for base in run.bases)]):
            names |= {arch.kind, *dict(arch.settings).values()}
    needed = sorted(map(str, filter(registry.is_variant, names)))
    return {f"code/{name}.py": registry.file_of(name) for name in needed}


def keep(runs: Iterable[Run], store: Store) -> None:
    for path, file in copies(runs).items():
        files.write_text(store.root / path, file.text)
