"""Submitting runs to a Slurm cluster."""
