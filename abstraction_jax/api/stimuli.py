"""The paper's images, as arrays."""

from abstraction_jax.stimulus import generator
from abstraction_jax.stimulus.proposals import Proposer
from abstraction_jax.stimulus.style import Style


def stimuli(
    task: str | Proposer, count: int, split: str = "train", style: Style = Style()
) -> generator.Stimuli:
    """Returns the first `count` images of a task's "train", "valid" or "test" split.

    The task is one of the six, or a function of your own as in docs/variants.md.

    >>> images, labels, segments = aj.stimuli("ang_crs", 4)
    >>> images.shape, labels.tolist()
    ((4, 32, 32), [0, 1, 0, 1])
    """
    return generator.generate(task, count, split, style)
