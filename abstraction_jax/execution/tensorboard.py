"""Writes learning curves for TensorBoard as they come."""

import re
from pathlib import Path
from typing import Any

from abstraction_jax.errors import UserError
from abstraction_jax.execution.events import Ended, EpochDone, Event, Planned


class TensorBoard:
    """A listener that gives each group a folder of its own."""

    def __init__(self, folder: Path) -> None:
        try:
            import tensorboardX
        except ImportError as error:
            raise UserError(
                "--tensorboard needs the extra of that name: pip install '.[tensorboard]'."
            ) from error
        self._folder, self._open = folder, tensorboardX.SummaryWriter
        self._names: dict[str, str] = {}
        self._writers: dict[str, Any] = {}

    def __call__(self, event: Event) -> None:
        if isinstance(event, Planned):
            self._names |= event.names
        elif isinstance(event, EpochDone):
            if event.group not in self._writers:
                name = re.sub(r"[^\w+-]+", "_", self._names[event.group])[:100]
                path = self._folder / f"{name}-{event.group[:8]}"
                self._writers[event.group] = self._open(str(path), flush_secs=5)
            for repetition, scores in event.scores.items():
                for score, value in scores.items():
                    tag = f"{score}/repetition_{repetition}"
                    self._writers[event.group].add_scalar(tag, value, event.epoch)
        elif isinstance(event, Ended) and event.group in self._writers:
            self._writers.pop(event.group).close()
