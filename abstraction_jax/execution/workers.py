"""Worker processes. Each has one core or one accelerator, and stays alive from job to job."""

import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any

import jax

from abstraction_jax.errors import UserError
from abstraction_jax.execution import machine
from abstraction_jax.execution.events import Ended, Event, Listener
from abstraction_jax.execution.runner import execute
from abstraction_jax.planning.jobs import Job
from abstraction_jax.store.workdir import Store

# Forking a process that has JAX's threads can deadlock.
_CONTEXT = multiprocessing.get_context("spawn")


class Worker:
    """The parent's end of a worker. `jobs` are those that it has now."""

    def __init__(self, store: Store, devices: machine.Devices, slot: int) -> None:
        self.jobs: list[Job] = []
        self._arguments = (store, devices, slot)
        self._process, self.connection = _spawn(_serve, *self._arguments)

    def give(self, jobs: list[Job]) -> None:
        self.jobs = jobs
        if not self._process.is_alive():
            self._restart()
        self.connection.send(jobs)

    def events(self) -> Iterator[Event]:
        """Yields what has arrived. If the process died, its jobs fail and another one starts."""
        try:
            while self.jobs and self.connection.poll():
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
        self._process.kill()  # Safe at any moment, since every file is replaced atomically.
        self._process.join()
        self.connection.close()

    def _restart(self) -> None:
        self.stop()
        self._process, self.connection = _spawn(_serve, *self._arguments)


def probe_devices() -> machine.Devices:
    """Asks a short-lived process, since one that opens an accelerator keeps hold of it."""
    process, connection = _spawn(_send_devices)
    try:
        answer = connection.recv()
    except EOFError:
        answer = (
            "a worker process could not start. A script that uses workers needs the guard "
            "`if __name__ == '__main__':`."
        )
    finally:
        process.kill()
        process.join()
        connection.close()
    if isinstance(answer, str):
        raise UserError(f"JAX found no device to run on: {answer}")
    return answer


def run_jobs(jobs: Sequence[Job], store: Store, listener: Listener) -> None:
    """Executes jobs. Whatever goes wrong fails these jobs and no others."""
    try:
        execute(jobs, store, listener)
    except Exception as error:
        expected = isinstance(error, UserError | OSError | MemoryError | jax.errors.JaxRuntimeError)
        for job in jobs:
            listener(Ended(job.id, str(error) if expected else traceback.format_exc()))


def _spawn(target: Callable[..., None], *arguments: Any) -> tuple[Any, Connection]:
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


def _send_devices(connection: Connection) -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    try:
        connection.send(machine.devices())
    except RuntimeError as error:
        connection.send(str(error))


def _serve(connection: Connection, store: Store, devices: machine.Devices, slot: int) -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()
    os.environ.update(device_environment(devices, slot))
    if devices.platform == "cpu":
        jax.config.update("jax_default_device", jax.local_devices()[slot % devices.number])
    try:
        while True:
            run_jobs(connection.recv(), store, connection.send)
            connection.send(None)
    except (EOFError, ConnectionError):
        return


def device_environment(devices: machine.Devices, slot: int) -> dict[str, str]:
    """Returns the variables that confine a worker to one thread, or to its own accelerator."""
    if devices.platform == "cpu":
        # A second thread does not speed up steps this small, and could change their rounding.
        return {"PJRT_NPROC": "1"}
    if devices.number == 1:
        return {}
    if devices.platform == "tpu":
        bounds = dict.fromkeys(("TPU_CHIPS_PER_PROCESS_BOUNDS", "TPU_PROCESS_BOUNDS"), "1,1,1")
        return {"TPU_VISIBLE_CHIPS": str(slot), **bounds}
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return {"CUDA_VISIBLE_DEVICES": visible.split(",")[slot] if visible else str(slot)}


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
