"""The entry point: `python -m abstraction_jax.main --help`."""

import signal
import sys
from collections.abc import Sequence

from abstraction_jax.cli import flags, modes
from abstraction_jax.errors import UserError

_HELP = {"-h", "-help", "--help", "--helpshort", "--helpfull"}


def main(arguments: Sequence[str]) -> int:
    """Runs a command. Its status is 0, 1 if a run failed, 2 for bad input or 130 if stopped."""
    try:
        if not arguments or _HELP & set(arguments):
            print(flags.help_text())
            return 0 if arguments else 2
        command = flags.parse(arguments)
        return modes.MODES[command.mode](command)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        return 1
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped. Run the same command again to resume.", file=sys.stderr)
        return 130


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main(sys.argv[1:]))
