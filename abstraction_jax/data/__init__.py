"""Tasks and their examples: the six stimulus tasks, and users' own data."""
