"""Made-up results for all the paper's conditions, whose verdicts are known."""

import dataclasses

from abstraction_jax.paper import published
from abstraction_jax.stimulus.style import Style
from abstraction_jax.store.results import Row
from abstraction_jax.training.recipe import Recipe


def as_claimed(key):
    """Test errors with which every claim of the paper holds. Scratch has 20."""
    table, small = published.tables()[key], key.arch == "BA-0-0-50"
    if table == 1:
        return 20 if key.arch == "NN-200-100-50" else 30
    if table == 2:
        return 15 if (key.task, key.bases) == ("ang_crs_ln", ("ang_crs",)) else 40
    if table == 3:
        return 15 if key.task == "blt_srp" else 25
    if table == 4:
        return 10 if not small else 16 if key.task == "ang_crs" else 25
    if table == 5:
        return 6 if small and "blt_srp" not in key.bases and "ang_crs_ln" not in key.bases else 10.5
    if table in (7, 8) and small:
        return 40 if key.task in ("ang_tri_ln", "blt_srp_ln") else 25
    return 5


def made_up(error=as_claimed, spread=0.1, **changes):
    rows = []
    for number, key in enumerate(published.tables()):
        for repetition in range(5):
            cells = dict(
                **dataclasses.asdict(Recipe(average_sparsity=True)),
                **dataclasses.asdict(Style()),
                **key._replace(bases="+".join(key.bases))._asdict(),
                method="block" if key.bases else "scratch",
                condition=f"c{number}",
                run=f"r{number}-{repetition}",
                repetition=repetition,
                valid_size=10_000,
                test_size=10_000,
                trainable_params=20_000,
                epochs=30 + repetition,
                best_epoch=25,
                valid_error=1.0,
                test_error=error(key) + spread * (repetition - 2),
                majority_error=50.0,
                seconds=1.0,
                forgetting=0.0 if key.bases else None,
                train_flops=10**5 if key.bases else 10**6,
                base_flops=10**4 * len(key.bases),
                data=f"{key.task}{key.train_size}",
            )
            rows.append(Row.from_cells(cells | changes))
    return rows
