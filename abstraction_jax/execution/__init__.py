"""Turns runs into finished folders, here, in workers or on Slurm."""
