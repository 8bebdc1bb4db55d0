"""Training with the compiler settings that users get, which conftest.py turns off elsewhere."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
from samples import blob_dataset, problem, trained

from abstraction_jax.training import loop

OF_THE_SUITE = ("JAX_DISABLE_MOST_OPTIMIZATIONS", "XLA_FLAGS", "JAX_COMPILATION_CACHE_DIR")


def weights():
    setting = problem("NN-7-6-5", blob_dataset(), max_epochs=3, learning_rate=0.1)
    params = trained(setting, [0, 1]).state.params
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(params)])


def test_fully_optimised_code_trains_the_networks_that_the_suites_code_does(tmp_path):
    users = {name: value for name, value in os.environ.items() if name not in OF_THE_SUITE}
    subprocess.run([sys.executable, Path(__file__), tmp_path / "w.npy"], env=users, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "w.npy"), weights(), atol=1e-5)


if __name__ == "__main__":
    loop.WORK_OF_A_SECOND = 1  # Even this training then counts as long, as the paper's do.
    np.save(sys.argv[1], weights())
