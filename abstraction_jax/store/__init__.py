"""The work directory: data sets, activations, checkpoints and results."""
