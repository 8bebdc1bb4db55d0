"""Worker processes. Each keeps to one core or one accelerator, and stays alive from job to job."""

import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any

import jax

from abstraction_jax import jax_state
from abstraction_jax.errors import UserError
from abstraction_jax.execution.devices import Devices, confinement, opened, tpu_chips
from abstraction_jax.execution.events import Ended, Event, Listener
from abstraction_jax.execution.runner import execute
from abstraction_jax.planning.jobs import Job
from abstraction_jax.store.workdir import Store
from abstraction_jax.variants import registry

# Forking a process that has JAX's threads can deadlock.
_CONTEXT = multiprocessing.get_context("spawn")
_DID_NOT_START = (
    "A worker process could not start. A script that uses workers needs the guard "
    "`if __name__ == '__main__':`."
)


class Worker:
    """The parent's end of a worker.

    Attributes:
        device: the number of its accelerator, which others may share, or of its own core.
        jobs: the jobs that it is working on.
        is_ready: whether it has opened its device.
        fault: why it could not open its device, in which case it is never used.
    """

    def __init__(self, store: Store, devices: Devices, slot: int, on_each_gpu: int) -> None:
        self.device = slot if devices.platform == "cpu" else slot % devices.number
        self.jobs: list[Job] = []
        self.is_ready, self.fault = False, ""
        self._arguments = (store, devices, slot, on_each_gpu, registry.loaded_files())
        self._process, self.connection = _spawn(_serve, *self._arguments)

    @property
    def is_idle(self) -> bool:
        return not (self.jobs or self.fault)

    def give(self, jobs: list[Job]) -> None:
        """Sends jobs once the worker is ready, since a long list would block the pipe till then."""
        self.jobs = jobs
        if self.is_ready and not self._process.is_alive():
            self.stop()
            self._process, self.connection = _spawn(_serve, *self._arguments)
            self.is_ready = False
        if self.is_ready:
            self.connection.send(jobs)

    def events(self) -> Iterator[Event]:
        """Yields the events that have arrived. If the process has died, its jobs fail."""
        if not self.is_ready and self.connection.poll():
            answer = _first_answer(self.connection)
            if isinstance(answer, str):
                self.jobs, self.fault = [], answer
            else:
                self.is_ready = True
                self.give(self.jobs)
        try:
            while self.is_ready and self.jobs and self.connection.poll():
                if (event := self.connection.recv()) is None:
                    self.jobs = []
                else:
                    yield event
        except (EOFError, ConnectionError):
            self._process.join()
            cause = f"Its worker died (exit code {self._process.exitcode}). Was memory short?"
            lost, self.jobs = self.jobs, []
            yield from (Ended(job.id, cause) for job in lost)

    def stop(self) -> None:
        self._process.kill()  # Killing is safe, since every file is replaced atomically.
        self._process.join()
        self.connection.close()


def probe_devices() -> Devices:
    """Finds the devices in a short-lived process, since opening an accelerator holds it."""
    chips = tpu_chips()
    variables = confinement(Devices("tpu", len(chips), None), 0) if chips else {}
    process, connection = _spawn(_open, variables | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"})
    try:
        answer = _first_answer(connection)
    finally:
        process.kill()
        process.join()
        connection.close()
    if isinstance(answer, str):
        raise UserError(answer)
    return answer._replace(number=len(chips)) if answer.platform == "tpu" and chips else answer


def run_jobs(
    jobs: Sequence[Job], store: Store, listener: Listener, code: Sequence[registry.File] = ()
) -> None:
    """Executes jobs, with users' `code`. Whatever goes wrong fails these jobs and no others."""
    try:
        for file in code:
            registry.load(file)
        with jax_state.usable(), registry.blaming():
            execute(jobs, store, listener)
    except Exception as error:
        expected = isinstance(error, UserError | OSError | MemoryError | jax.errors.JaxRuntimeError)
        for job in jobs:
            listener(Ended(job.id, str(error) if expected else traceback.format_exc()))


def _spawn(target: Callable[..., object], *arguments: Any) -> tuple[Any, Connection]:
    ours, theirs = _CONTEXT.Pipe()
    process = _CONTEXT.Process(target=target, args=(theirs, *arguments), daemon=True)
    # Ctrl-C reaches every process of a terminal, but only the parent should act on it. A child
    # inherits this mask from its first instruction, while it is still importing.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        process.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    theirs.close()
    return process, ours


def _first_answer(connection: Connection) -> Devices | str:
    try:
        return connection.recv()
    except (EOFError, ConnectionError):
        return _DID_NOT_START


def _open(connection: Connection, variables: dict[str, str], platform: str = "") -> bool:
    """Sends the parent this process's devices, or the reason why they cannot be used."""
    os.environ.update(variables)
    try:
        found = opened()
        if platform not in ("", found.platform):
            raise UserError(f"A worker got the {found.platform} in place of its {platform}.")
    except UserError as error:
        connection.send(str(error))
        return False
    connection.send(found)
    return True


def _serve(
    connection: Connection,
    store: Store,
    devices: Devices,
    slot: int,
    on_each_gpu: int,
    code: list[registry.File],
) -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()
    try:
        if not _open(connection, confinement(devices, slot, on_each_gpu), devices.platform):
            return
        if devices.platform == "cpu":
            jax.config.update("jax_default_device", jax.local_devices()[slot % devices.number])
        while True:
            run_jobs(connection.recv(), store, connection.send, code)
            connection.send(None)
    except (EOFError, ConnectionError):
        return


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
