"""Runs and their graph, the store that keeps them, and the workers that train them."""
