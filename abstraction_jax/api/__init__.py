"""The Python API, which the command line also uses. The package exports its public names."""
