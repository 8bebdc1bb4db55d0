"""The paper's six tasks, and the generator of their images."""
