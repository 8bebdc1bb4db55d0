import jax
import numpy as np
import pytest
import scipy.ndimage
import scipy.special
from PIL import Image

from abstraction_jax.stimulus import drawing, generator
from abstraction_jax.stimulus.style import Style


def literal_ink(segments, width, merge_lines):
    """The paper's steps one by one: draw on 96x96, blur with sigma 3, keep every third pixel."""
    y, x = np.mgrid[:96, :96] + 0.5
    masks = []
    for start, end in 3 * (segments[..., 0].astype(np.float64) + 1j * segments[..., 1]):
        length = abs(end - start)
        local = (x + 1j * y - (start + end) / 2) / (end - start) * length
        masks.append((abs(local.real) <= (length + width) / 2) & (abs(local.imag) <= width / 2))
    layers = [np.any(masks, axis=0)] if merge_lines else masks
    blurred = [scipy.ndimage.gaussian_filter(1.0 * m, 3, mode="constant") for m in layers]
    return np.max(blurred, axis=0)[1::3, 1::3]


@pytest.mark.parametrize(("width", "merge_lines"), [(2.0, False), (2.0, True), (7.0, False)])
def test_the_folded_pipeline_equals_the_literal_one(width, merge_lines):
    figures = generator.generate("ang_crs_ln", 60).segments[:, :3]
    along_the_axes = [
        [[1.1, 1.1], [30.9, 1.1]],
        [[9.1, 30.9], [9.1, 2.1]],
        [[30.1, 20.1], [12.1, 20.1]],
    ]
    figures = np.concatenate([figures, np.float32([along_the_axes])])
    folded = jax.jit(
        jax.vmap(lambda each: drawing.ink(drawing.rasterise(each, width), merge_lines))
    )(figures)
    # A pixel's centre may lie on a line's edge, to within the rounding of float32.
    least, most = (
        np.array([literal_ink(each, width + change, merge_lines) for each in figures])
        for change in (-1e-4, 1e-4)
    )
    assert np.mean(most - least > 1e-3) < 0.002
    np.testing.assert_allclose(folded, np.clip(folded, least, most), atol=0.5 / 255)


@pytest.mark.parametrize("faint_lines", [True, False])
def test_lines_are_as_faint_as_the_blur_leaves_them_or_scaled_to_full_contrast(faint_lines):
    style = Style(background=0, line_width=4, faint_lines=faint_lines)
    images, _, segments = generator.generate("ang_crs", 20, style=style)
    at_centre = 1 if faint_lines else scipy.special.erf(2 / 3 / np.sqrt(2))
    for image, figure in zip(images, segments[:, :2], strict=True):
        ink = np.minimum(literal_ink(figure, 4, merge_lines=False) / at_centre, 1)
        np.testing.assert_allclose(image if image.mean() < 128 else 255 - image, 255 * ink, atol=1)


@pytest.mark.parametrize("grid", range(4))
def test_a_background_is_cubic_noise_of_its_contrast_and_polarity(grid):
    noise = np.random.default_rng(grid).integers(0, 64, (16, 16), np.uint8)
    size = drawing.BACKGROUND_GRIDS[grid]
    smooth = Image.fromarray(noise[:size, :size] / np.float32(63)).resize((32, 32), Image.BICUBIC)
    ink = np.eye(32, dtype=np.float32)
    expected = 255 * np.maximum(0.4 * np.clip(smooth, 0, 1), ink)
    for inverted in (False, True):
        image = jax.jit(drawing.draw)(ink, drawing.Backdrop(inverted, grid, noise), 0.4)
        np.testing.assert_allclose(image, 255 - expected if inverted else expected, atol=1.5)
