"""The one route from examples and bases to a model, in memory or in a work directory."""
