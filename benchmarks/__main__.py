"""Runs the benchmark's parts, each in a fresh process, and prints their tables as Markdown."""

import argparse
import importlib
import os
import subprocess
import sys

_ON_ONE_CORE = ("steps", "cnn", "small_jobs", "generator")
PARTS = (*_ON_ONE_CORE, "commands", "estimates", "workers", "scaling", "reading", "accelerator")
_THREAD_LIMITS = ("PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, help="only this part")
    part = parser.parse_args().part
    if part is None:
        for each in PARTS:
            subprocess.run([sys.executable, "-m", "benchmarks", each], check=True)
        return
    if part in _ON_ONE_CORE:  # Before any library starts its threads.
        os.environ.update(dict.fromkeys(_THREAD_LIMITS, "1"))
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for table in importlib.import_module(f"benchmarks.{part}").measure():
        print(table.markdown(), flush=True)


if __name__ == "__main__":
    main()
