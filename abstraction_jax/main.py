"""The entry point: `abstraction-jax --help`. Nothing slow is imported until the flags are sound."""

import gc
import io
import os
import pkgutil
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from abstraction_jax.errors import UserError

_STOPPED = "Stopped. Run the same command again to resume."
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# Each mode's function in `cli`. Only its own module is imported, so predicting loads no Matplotlib.
_MODES = {
    "train": "experiments:train",
    "predict": "inference:predict",
    "update": "updating:update",
    "review": "updating:review",
    "embed": "inference:embed",
    "evaluate": "inference:evaluate",
    "inspect": "model_files:inspect",
    "export": "model_files:export",
    "stimuli": "experiments:export_stimuli",
    "report": "experiments:report",
    "status": "experiments:status",
    "job": "experiments:job",
}


def main(arguments: Sequence[str], started: Callable[[], None] = lambda: None) -> int:
    """Runs a command. Its status is 0, 1 if part failed, 2 for bad input or 130 if stopped."""
    from abstraction_jax.cli import flags, usage

    try:
        if text := usage.asked_for(arguments):
            print(text)
            return 0 if arguments else 2
        command = flags.parse(arguments)
        mode = pkgutil.resolve_name(f"abstraction_jax.cli.{_MODES[command.mode]}")
        started()
        return mode(command)
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(_STOPPED, file=sys.stderr)
        return 130


def run() -> NoReturn:
    """Runs the command as a process of its own."""
    # Python drops a KeyboardInterrupt that lands in a finaliser or in JAX's hook for collecting
    # garbage, as one during imports often does. There is nothing to tidy then, so we just leave.
    _on_stop(_leave)
    sys.unraisablehook = _leave_if_interrupted
    sys.stdout, sys.stderr = map(_outliving_its_reader, (sys.stdout, sys.stderr))
    # NumPy and SciPy each have OpenBLAS threads, which by default spin for 30 ms after a call, on
    # the cores that the other needs. This lets them spin for 2^20 cycles.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    # Importing JAX and PyTorch makes a million lasting objects. Searching them all for garbage, as
    # they pile up and again at exit, would take a fifth of a short command's time.
    gc.set_threshold(*gc.get_threshold()[:2], 250)
    status = main(sys.argv[1:], started=lambda: _on_stop(signal.default_int_handler))
    gc.freeze()
    sys.exit(status)


def _on_stop(handler: Callable[..., Any]) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, handler)


def _leave(*_: object) -> NoReturn:
    print(_STOPPED, file=sys.stderr, flush=True)
    os._exit(130)


def _leave_if_interrupted(dropped: Any) -> None:
    if dropped.exc_type is KeyboardInterrupt:
        _leave()
    sys.__unraisablehook__(dropped)


class _Unread(io.FileIO):
    """A reader that has seen enough, such as `head`, must not cost the work."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except BrokenPipeError:
            return len(content)


def _outliving_its_reader(stream: Any) -> io.TextIOWrapper:
    raw = io.BufferedWriter(_Unread(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(raw, stream.encoding, "backslashreplace", line_buffering=True)


if __name__ == "__main__":
    run()
