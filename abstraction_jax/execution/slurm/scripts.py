"""The text of the batch scripts. Every path and name in them is quoted."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

SIGNAL_OPTION = "--signal=B:USR1@60"
# A job whose time limit is too short to reach a checkpoint would otherwise restart for ever.
_MOST_RESTARTS = 100


def training(folder: Path, flags: Sequence[str], setup: str) -> str:
    request = shlex.quote(f"--request={folder}/") + '"$SLURM_ARRAY_TASK_ID.json"'
    return f"""{_header(setup)}
{_main("--mode=job", *flags)} {request} &
trainer=$!

# Slurm sends USR1 shortly before the time limit. The next start resumes from the checkpoints.
requeue() {{
    kill -TERM "$trainer"
    if ! wait "$trainer" && [ "${{SLURM_RESTART_COUNT:-0}}" -lt {_MOST_RESTARTS} ]; then
        scontrol requeue "${{SLURM_ARRAY_JOB_ID}}_$SLURM_ARRAY_TASK_ID"
    fi
    exit
}}
trap requeue USR1
wait "$trainer"
"""


def report(flags: Sequence[str], setup: str) -> str:
    return f"{_header(setup)}\n{_main('--mode=report', *flags)}\n"


def _header(setup: str) -> str:
    # The set-up is the user's own shell code, so it alone is not quoted.
    return "#!/bin/bash\n" + (f"{{\n{setup}\n}} || exit\n" if setup else "")


def _main(*flags: str) -> str:
    return shlex.join([sys.executable, "-m", "abstraction_jax.main", *flags])
