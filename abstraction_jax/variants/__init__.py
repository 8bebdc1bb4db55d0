"""Tasks, wirings, kinds of column and optimisers from a user's own Python file."""
