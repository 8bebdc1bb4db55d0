"""Speed and memory measurements. Run `python -m benchmarks` from the repository root."""
