"""Turns options into runs, and runs into jobs. It trains nothing."""
