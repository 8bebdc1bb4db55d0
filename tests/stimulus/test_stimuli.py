"""The geometric rules are checked in float64 by code that shares nothing with the generator."""

import dataclasses
import functools
import itertools

import jax
import numpy as np
import pytest
import scipy.stats

from abstraction_jax.stimulus import figures, generator, shapes
from abstraction_jax.stimulus.generator import TASKS, Style

KINDS = {
    "ang_crs": ("angle", "crossing"),
    "ang_crs_ln": ("angle", "crossing"),
    "ang_tri_ln": ("angle", "triangle"),
    "blt_srp": ("blunt", "sharp"),
    "blt_srp_ln": ("blunt", "sharp"),
    "crs_ncrs": ("crossing", "apart"),
}
OPENINGS = {"blunt": (100, 160), "sharp": (20, 80)}


@functools.cache
def made(task, split="train"):
    return generator.generate(task, 2000, split)


def ends(segments):
    """Returns complex points, (figures, segments, 2), without the unused segments."""
    points = segments[..., 0].astype(np.float64) + 1j * segments[..., 1]
    return points[:, ~np.isnan(points[0, :, 0])]


def distance(point, segment):
    start, arm = segment[:, 0], segment[:, 1] - segment[:, 0]
    return abs(point - start - ((point - start) / arm).real.clip(0, 1) * arm)


def meeting(a, b):
    """Returns how far along `a` the lines of two segments meet."""
    start, end = ((a - b[:, :1]) / (b[:, 1:] - b[:, :1])).imag.T
    return start / (start - end)


def crosses(a, b):
    return (abs(meeting(a, b) - 0.5) < 0.5) & (abs(meeting(b, a) - 0.5) < 0.5)


def apart(a, b):
    gaps = [distance(p[:, i], q) for p, q in ((a, b), (b, a)) for i in (0, 1)]
    return np.min(gaps, axis=0) >= 4


def degrees(u, v):
    return abs(np.angle(u / v, deg=True))


def corner(a, b):
    """Returns the angle at the end point that two segments share."""
    ((i, j),) = [(i, j) for i in (0, 1) for j in (0, 1) if (a[:, i] == b[:, j]).all()]
    assert (distance(a[:, 1 - i], b) >= 4).all() and (distance(b[:, 1 - j], a) >= 4).all()
    return degrees(a[:, 1 - i] - a[:, i], b[:, 1 - j] - b[:, j])


def within(values, low, high):
    return ((low <= values) & (values <= high)).all()


@pytest.mark.parametrize(("task", "label"), list(itertools.product(TASKS, (0, 1))))
def test_every_stimulus_meets_every_rule(task, label):
    kind, points = KINDS[task][label], ends(made(task).segments[made(task).labels == label])
    assert within(points.real, 1, 31) and within(points.imag, 1, 31)
    assert (abs(points[..., 1] - points[..., 0]) >= 13).all()

    body = list(points.swapaxes(0, 1))
    if task.endswith("_ln"):
        line = body.pop()
        assert all((apart(line, other) & ~crosses(line, other)).all() for other in body)
    assert len(body) == (3 if kind == "triangle" else 2)
    for a, b in itertools.combinations(body, 2):
        if kind in ("crossing", "apart"):
            assert apart(a, b).all()
            assert (crosses(a, b) == (kind == "crossing")).all()
        else:
            assert within(corner(a, b), *OPENINGS.get(kind, (20, 160)))
        if kind == "crossing":
            assert within(degrees(a[:, 1] - a[:, 0], b[:, 1] - b[:, 0]), 20, 160)
            assert within(meeting(a, b), 0.2, 0.8) and within(meeting(b, a), 0.2, 0.8)


def test_the_pair_that_does_not_cross_is_any_two_segments_that_can_fit():
    random, count = np.random.default_rng(0), 100_000
    turns = np.exp(2j * np.pi * random.random((3, count)))
    halves = random.uniform(13, 32, (2, count)) * turns[:2] / 2
    middles = np.stack([np.zeros(count), 30 * np.sqrt(random.random(count)) * turns[2]])
    pairs = np.stack([middles - halves, middles + halves], axis=-1)
    fits = (np.ptp(pairs.real, axis=(0, 2)) < 30) & (np.ptp(pairs.imag, axis=(0, 2)) < 30)
    plain = pairs[:, fits & apart(*pairs) & ~crosses(*pairs)]

    def features(a, b):
        first, second = a[:, 1] - a[:, 0], b[:, 1] - b[:, 0]
        return abs(first), abs(second), degrees(first, second), abs((a - b).mean(axis=1))

    ours = ends(made("crs_ncrs").segments[1::2]).swapaxes(0, 1)
    for a, b in zip(features(*ours), features(*plain), strict=True):
        assert scipy.stats.ks_2samp(a, b).pvalue > 0.001


def test_a_near_miss_points_at_the_other_segment_and_stops_short():
    segments = generator.generate("crs_ncrs", 600, style=Style(unrelated_pair=False)).segments
    a, b = ends(segments[1::2]).swapaxes(0, 1)
    assert within(meeting(a, b), 0.2, 0.8) and within(meeting(b, a), -0.35, 0)
    assert apart(a, b).all()


def test_without_placing_the_distribution_is_that_of_plain_rejection():
    random, count = np.random.default_rng(0), 1_500_000

    def arms(radians):
        return random.uniform(13, 32, len(radians)) * np.exp(1j * radians)

    def anywhere(count):
        return random.uniform(1, 31, count) + 1j * random.uniform(1, 31, count)

    def fitting(points):
        inside = (abs(points.real - 16) <= 15) & (abs(points.imag - 16) <= 15)
        return points[inside.all(axis=(1, 2))]

    def rays(start, *directions):
        return np.stack([np.stack([start, start + arms(d)], axis=1) for d in directions], axis=1)

    turn = random.uniform(0, 2 * np.pi, count)
    angles = fitting(rays(anywhere(count), turn, turn + np.radians(random.uniform(20, 80, count))))
    lines = fitting(rays(anywhere(count), random.uniform(0, 2 * np.pi, count)))[: len(angles)]
    clear = [apart(lines[:, 0], a) & ~crosses(lines[:, 0], a) for a in angles.swapaxes(0, 1)]
    plain = np.concatenate([angles, lines], axis=1)[np.all(clear, axis=0)]

    def features(points):
        arm = points[..., 1] - points[..., 0]
        where = [points[:, 0, 0].real, points[:, 1, 1].imag, points[:, 2, 1].real]
        return [*abs(arm).T, *np.angle(arm).T, degrees(arm[:, 0], arm[:, 1]), *where]

    ours = ends(
        generator.generate("blt_srp_ln", 8000, style=Style(place_to_fit=False)).segments[1::2]
    )
    for a, b in zip(features(ours), features(plain), strict=True):
        assert scipy.stats.ks_2samp(a, b).pvalue > 0.001


@pytest.mark.parametrize("shape", [s for s in vars(shapes).values() if isinstance(s, shapes.Shape)])
def test_no_shape_has_more_room_than_its_bound(shape):
    # Past its bound a shape would be kept with probability 1, and so be too rare.
    unbounded = dataclasses.replace(shape, most_room=1e-6)
    uniform = np.random.default_rng(0).random((200_000, shapes.NUMBERS_PER_CANDIDATE), np.float32)
    uniform[:, :2] **= 4  # Short arms leave the most room.
    propose = jax.vmap(lambda row: shapes.propose(unbounded, row, shapes.Limits(32.0, 0.35)))
    segments, valid = map(np.asarray, jax.jit(propose)(uniform))
    room = np.prod(30 - np.ptp(segments[valid], axis=(1, 2)), axis=1)
    assert 0.5 * shape.most_room < room.max() <= shape.most_room


def test_a_smaller_set_is_a_prefix_whatever_the_chunk():
    small = generator.generate("crs_ncrs", 301, chunk=figures.BLOCK)
    for part, whole in zip(small, made("crs_ncrs"), strict=True):
        np.testing.assert_array_equal(part, whole[:301])


def test_splits_tasks_and_seeds_share_no_image():
    sets = [made("ang_crs", split) for split in ("train", "valid", "test")]
    sets += [made("crs_ncrs"), generator.generate("ang_crs", 2000, style=Style(data_seed=1))]
    for field in ("images", "segments"):
        assert len({row.tobytes() for each in sets for row in getattr(each, field)}) == 10_000


def test_classes_are_balanced_and_tell_nothing_of_polarity_or_background():
    images, labels, _ = made("ang_crs")
    assert images.dtype == np.uint8 and labels.sum() == 1000
    light = np.median(images, axis=(1, 2)) > 127
    roughness = np.median(abs(np.diff(images.astype(float), axis=2)), axis=(1, 2))
    for label in (0, 1):
        assert scipy.stats.binomtest(int(light[labels == label].sum()), 1000).pvalue > 0.001
    assert scipy.stats.ks_2samp(roughness[labels == 0], roughness[labels == 1]).pvalue > 0.001


def test_segments_say_where_the_ink_is():
    images, _, segments = made("ang_tri_ln")
    x, y = segments[:, 0].mean(axis=1).astype(int).T
    on_line = images[np.arange(len(images)), y, x].astype(int)
    light = np.median(images, axis=(1, 2)) > 127
    # A background ends at 66.
    assert np.quantile(np.where(light, 255 - on_line, on_line), 0.02) > 130
