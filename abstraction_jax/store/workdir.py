"""The work directory: where each finished run, checkpoint and data set is kept."""

import contextlib
import errno
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from abstraction_jax import files
from abstraction_jax.errors import UserError
from abstraction_jax.models import model_file
from abstraction_jax.models.base import Base
from abstraction_jax.models.column import Column
from abstraction_jax.models.model import Model
from abstraction_jax.models.pretrained import entries
from abstraction_jax.models.pretrained.network import PretrainedNetwork
from abstraction_jax.planning.plan import Experiment, SequenceStep
from abstraction_jax.planning.runs import PlannedBase, Run
from abstraction_jax.store import records
from abstraction_jax.store.pretrained import PretrainedStore
from abstraction_jax.store.records import Result

_ID = "[0-9a-f]" * 16
_ENOTSUPP = 524  # Linux's internal code for "not supported", which some file systems return.


class Store:
    """A work directory. Creating this object writes nothing: `remember` marks the folder."""

    def __init__(
        self, workdir: files.Location, locks: bool = True, activations_gb: float = 0
    ) -> None:
        if "://" in str(workdir):
            raise UserError(
                f"The work directory {workdir} is a URL. Mount it as a file system (for a gs:// "
                "bucket, with Cloud Storage FUSE) and give the mount's path."
            )
        if not str(workdir):
            raise UserError("The work directory's name is empty.")
        self.root = Path(workdir).expanduser()
        self.data = self.root / "data"
        self.results_csv = self.root / "results.csv"
        self.report_html = self.root / "report.html"
        self.tables = self.root / "tables"
        self.merged_csv = self.root / "imported" / "results.csv"
        self.asked = self.root / "asked"
        self.slurm = self.root / "slurm"
        self.tensorboard = self.root / "tensorboard"
        self.activations = self.root / "activations"
        self.locks, self.activations_gb = locks, activations_gb
        self._imported = self.root / "imported"
        self._marker = self.root / "workdir.json"

    def exists(self) -> bool:
        if self.root.exists() and not self.root.is_dir():
            raise UserError(f"The work directory {self.root} is a file.")
        read_note(self._marker)  # Refuses a newer format.
        # If the marker was lost, finished runs and checkpoints still show a work directory.
        ours = (self.root.glob(f"runs/{_ID}/result.json"), self.root.glob(f"checkpoints/{_ID}.npz"))
        return self._marker.exists() or any(map(any, ours))

    def require_usable(self) -> None:
        """Refuses a directory that cannot be written, or in which a user's files would be lost."""
        self.exists()
        files.require_writable(self.results_csv)
        folders = (
            self.tables,
            self.data,
            self.activations,
            self.root / "runs",
            self.root / "checkpoints",
        )
        for path in (self.results_csv, self.report_html, *folders):
            if path.exists() and not self.exists():
                raise UserError(
                    f"{self.root} is not a work directory, and training would write to {path}. "
                    "Choose another --workdir."
                )

    @contextlib.contextmanager
    def lock(self, path: Path, wait: bool = True) -> Iterator[None]:
        """Holds an OS lock, which is freed if its holder dies. May raise `filelock.Timeout`."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            try:
                if self.locks:
                    stack.enter_context(
                        filelock.FileLock(path, blocking=wait, fallback_to_soft=False)
                    )
            except OSError as error:
                if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, _ENOTSUPP):
                    raise
                raise UserError(
                    f"The file system of {self.root} has no locks. Use another, or pass --nolocks "
                    "and give commands that run at once different shards."
                ) from error
            yield

    def locked(self) -> AbstractContextManager[None]:
        """Guards the files that all commands share."""
        return self.lock(self.root / ".lock")

    def group_lock(self, group: str, wait: bool = False) -> AbstractContextManager[None]:
        return self.lock(self.checkpoint(group).with_suffix(".lock"), wait)

    def is_training(self, group: str) -> bool:
        try:
            if self.checkpoint(group).with_suffix(".lock").exists():
                with self.group_lock(group):
                    pass
        except filelock.Timeout:
            return True
        return False

    def checkpoint(self, group: str) -> Path:
        return self.root / "checkpoints" / f"{group}.npz"

    def folder(self, run_id: str) -> Path:
        return self.root / "runs" / run_id

    def is_finished(self, run: Run) -> bool:
        return (self.folder(run.id) / "result.json").exists()

    def require_models(self, runs: Iterable[Run]) -> None:
        for run in filter(self.is_finished, runs):
            with _not_replaced(self.model_path(run)):
                if not self.model_path(run).exists():
                    raise FileNotFoundError(f"{self.model_path(run)} is missing.")

    def model_path(self, base: PlannedBase) -> Path:
        if isinstance(base, Run):
            return self.folder(base.id) / "model.npz"
        return self.imported(base.id)

    def imported(self, column: str) -> Path:
        return self._imported / f"{column}.npz"

    def model(self, base: PlannedBase) -> Model:
        with _not_replaced(self.model_path(base)):
            return model_file.load(self.model_path(base))

    def column_id(self, run: Run) -> str:
        with _not_replaced(self.model_path(run)):
            return model_file.newest_id(self.model_path(run))

    def write_model(self, run: Run, model: Model) -> None:
        model_file.save(model, self.model_path(run), shared=self._imported)

    def keep(self, name: str, base: Base) -> None:
        """Stores a saved or pretrained base for `imported_base`. Runs share its ONNX graph."""
        if isinstance(base, Column):
            model_file.save(Model.of(base), self.imported(name), shared=self._imported)
        elif isinstance(base, PretrainedNetwork):
            path = self.imported(name).with_suffix(".json")
            files.write_json(path, entries.to_entry(base, path, self._imported)[0])

    def imported_base(self, name: str) -> Base:
        if (path := self.imported(name).with_suffix(".json")).exists():
            return entries.from_entry(files.read_json(path), path, {})
        return model_file.load(self.imported(name)).columns[-1]

    def pretrained(self) -> PretrainedStore:
        return PretrainedStore(self.activations / "pretrained", self.activations_gb)

    def write_result(self, run: Run, result: Result, test: Mapping[str, np.ndarray]) -> None:
        """Completes a run whose model is saved. Its result, written last, marks it as finished."""
        files.write_archive(self.folder(run.id) / "test.npz", {}, test)
        records.write(self.folder(run.id) / "result.json", result)

    def test_arrays(self, run_id: str) -> dict[str, np.ndarray]:
        with _not_replaced(self.folder(run_id) / "test.npz"):
            return files.read_archive(self.folder(run_id) / "test.npz")[1]

    def test_names(self, content: str) -> list[str]:
        """Returns the name of each test example, which format 3 kept beside a user's data."""
        path = self.data / content / "test" / "names.json"
        return read_note(path).get("names", [])

    def has_results(self) -> bool:
        return any(self.root.glob("runs/*/result.json"))

    def result(self, run_id: str) -> Result:
        with _not_replaced(self.folder(run_id) / "result.json"):
            return records.read(self.folder(run_id) / "result.json")

    def results(self) -> dict[str, Result]:
        finished = sorted(path.parent.name for path in self.root.glob("runs/*/result.json"))
        return {run_id: self.result(run_id) for run_id in finished}

    def labels(self) -> dict[str, list[str]]:
        """Returns the sweep tables that each condition belongs to."""
        return read_note(self._marker).get("tables", {})

    def sequences(self) -> list[list[SequenceStep]]:
        stored = read_note(self._marker).get("sequences", [])
        return [[SequenceStep(*step) for step in steps] for steps in stored]

    def comparisons(self) -> dict[str, list[str]]:
        """Returns the conditions of each block's controls, by the block's condition."""
        return read_note(self._marker).get("comparisons", {})

    def latest(self) -> str:
        """Returns the condition that the last command asked for, if it asked for one model."""
        return read_note(self._marker).get("latest", "")

    def remember(self, experiments: Sequence[Experiment] = ()) -> None:
        """Notes how runs were asked for, which the report needs and the runs do not say."""
        with self.locked():
            tables, sequences, comparisons = self.labels(), self.sequences(), self.comparisons()
            for experiment in experiments:
                for condition in {run.condition for run in experiment.runs if experiment.labels}:
                    tables[condition] = sorted({*tables.get(condition, ()), *experiment.labels})
                for new in experiment.sequences:
                    if not any(old[: len(new)] == new for old in sequences):
                        sequences = [old for old in sequences if new[: len(old)] != old] + [new]
                for block, controls in experiment.comparisons.items():
                    earlier = comparisons.get(block, ())
                    comparisons[block] = list(dict.fromkeys([*earlier, *controls]))
            index = {"tables": tables, "sequences": sequences, "comparisons": comparisons}
            is_one = len(experiments) == 1 and len(experiments[0].folds) == 1
            latest = experiments[0].folds[0][-1].runs[0].condition if is_one else ""
            files.write_json(
                self._marker, index | {"latest": latest if experiments else self.latest()}
            )

    def notes_of_groups(self) -> dict[str, dict[str, Any]]:
        notes = {path.stem: read_note(path) for path in sorted(self.asked.glob("*.json"))}
        return {group: note for group, note in notes.items() if note}


def read_note(path: Path) -> dict[str, Any]:
    """Reads a JSON file that can be rebuilt, and so counts as empty if it is lost or damaged."""
    try:
        return files.read_json(path)
    except (FileNotFoundError, files.DamagedFileError):
        return {}


@contextlib.contextmanager
def _not_replaced(path: Path) -> Iterator[None]:
    try:
        yield
    except (files.DamagedFileError, FileNotFoundError) as error:
        raise UserError(
            f"{error} A finished run is never replaced: restore the file, or delete {path.parent} "
            "to train it again."
        ) from error
