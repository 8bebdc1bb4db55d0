"""The settings that the paper leaves open in its stimuli, and their seed."""

import dataclasses

from abstraction_jax.settings import MAX_SEED, Settings, setting


@dataclasses.dataclass(frozen=True)
class Style(Settings):
    data_seed: int = setting(0, "draws the stimuli, and the splits of your data", (0, MAX_SEED))
    max_length: float = setting(32.0, "the longest segment proposed, in pixels", (14, 32))
    unrelated_pair: bool = setting(
        True, "a pair that does not cross is any two segments, and not a near miss"
    )
    pair_reach: float = setting(
        0.35, "without unrelated_pair: the share of a segment by which it may miss", (0.35, 2)
    )
    line_width: float = setting(5.0, "the width of a line, in pixels of the 96x96 grid", (1, 10))
    merge_lines: bool = setting(False, "blur a figure's lines together, not one by one")
    faint_lines: bool = setting(True, "leave lines as faint as the blur makes them")
    background: float = setting(0.26, "the brightest value of a dark background", (0, 0.9))
    equal_lengths: bool = setting(False, "draw one length for both arms of a shape")
    place_to_fit: bool = setting(True, "move a shape into the frame, and do not reject it")
