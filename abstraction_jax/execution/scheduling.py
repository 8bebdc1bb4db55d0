"""Decides which jobs may start now. It keeps the books, and starts nothing itself."""

import time
from collections.abc import Callable, Sequence

from abstraction_jax.execution.events import Ended, Event, Listener, Note
from abstraction_jax.execution.resources import Shares
from abstraction_jax.planning.jobs import Job

_RETRY_SECONDS = 1.0


class Schedule:
    """Jobs in order of priority, until each has ended.

    Args:
        host_memory: the bytes of the host's memory that a job takes.
    """

    def __init__(
        self, jobs: list[Job], shares: Shares, host_memory: Callable[[Job], int], listener: Listener
    ) -> None:
        self.left = {job.id: job for job in jobs}
        self.failures: dict[str, str] = {}  # By job: its name, and the cause.
        self._shares, self._host_memory, self._listener = shares, host_memory, listener
        self._not_before: dict[str, float] = {}

    def next_pack(self, running: Sequence[Job]) -> list[Job]:
        """Returns jobs of one shape that are ready, and that fit beside those that are running."""
        taken = {job.id for job in running}
        host = self._shares.host_bytes - sum(map(self._host_memory, running))
        device = self._shares.device_bytes
        pack: list[Job] = []
        for job in self.left.values():
            if len(pack) == self._shares.pack:
                break
            if job.id in taken or not self._is_ready(job) or (pack and job.shape != pack[0].shape):
                continue
            if (self._host_memory(job) <= host and job.memory <= device) or not (running or pack):
                pack.append(job)
                host, device = host - self._host_memory(job), device - job.memory
        return pack

    def hear(self, event: Event) -> None:
        if isinstance(event, Ended) and event.group not in self.left:
            return
        self._listener(event)
        if isinstance(event, Ended):
            ended = self.left.pop(event.group)
            if event.failure:
                self.failures[ended.id] = f"{ended.first}: {event.failure}"
                for job in list(self.left.values()):
                    if any(base.group == ended.id for base in job.first.prerequisites):
                        self.hear(Ended(job.id, f"It needs {ended.first}, which failed."))

    def returned(self, jobs: Sequence[Job]) -> None:
        """Takes jobs back from a worker. Those that have not ended are held by another command."""
        for job in jobs:
            if job.id in self.left:
                if job.id not in self._not_before:
                    self._listener(Note(f"{job.first}: another command is training it. Waiting."))
                self._not_before[job.id] = time.monotonic() + _RETRY_SECONDS

    def _is_ready(self, job: Job) -> bool:
        waiting = any(base.group in self.left for base in job.first.prerequisites)
        return not waiting and time.monotonic() >= self._not_before.get(job.id, 0)
