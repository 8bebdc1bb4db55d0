"""What the terminal and the report tell a user about their own task."""

import html
import re

import numpy as np
import pytest
import scipy.stats
from samples import write_folder

import abstraction_jax as aj
from abstraction_jax.models.stated_error import independent_count, wilson_interval
from abstraction_jax.report.table import Table


def noisy_classes(each):
    """Returns pictures of three classes, which are told apart by their brightest band."""
    labels = np.arange(3 * each) % 3
    images = np.random.default_rng(0).integers(0, 160, (len(labels), 8, 8, 3))
    images[np.arange(len(labels)), :, :, labels] += 90
    return images.astype(np.uint8), labels


def test_the_error_leads_and_is_the_same_everywhere(command, tmp_path, without_plots):
    images, labels = noisy_classes(12)
    labels[0] = 1
    write_folder(tmp_path / "photos", images, labels, names=["red", "green", "<b>lue"])
    status, out, log = command("--task=photos", "--arch=KERNEL", "--out=model.npz")
    assert status == 0, log

    headline = aj.inspect(aj.load("model.npz"))[0].headline
    assert "about 2.8%" in headline and "36 training examples" in headline
    page = (tmp_path / "workdir" / "report.html").read_text()
    for said in (out, command("--mode=inspect", "--model=model.npz")[1], html.unescape(page)):
        assert headline in " ".join(said.split())
    assert max(map(len, out.splitlines())) <= 100

    assert re.findall("<h2[^>]*>(.*?)</h2>", page)[:5] == [
        "The answer",
        "Doubtful labels",
        "Mistakes",
        "Weakest classes",
        "Would more labels help?",
    ]
    assert page.count("labelled green, looks like red") >= 1 and "<b>lue" not in page


def test_one_example_a_class_gives_no_estimate(command, tmp_path, without_plots):
    write_folder(tmp_path / "photos", *noisy_classes(1), names=["red", "green", "blue"])
    status, out, _ = command("--task=photos", "--arch=KERNEL")
    assert status == 0 and "There is no estimate" in out and "Expect about" not in out


@pytest.mark.parametrize(("wrong", "count"), [(0, 10), (3, 40), (25, 25)])
def test_the_interval_is_wilsons(wrong, count):
    theirs = scipy.stats.binomtest(wrong, count).proportion_ci(method="wilson")
    ours = wilson_interval(100 * wrong / count, count)
    np.testing.assert_allclose(ours, 100 * np.array(theirs), atol=1e-9)


def test_a_burst_counts_as_one_example():
    assert independent_count(np.arange(40) // 4) == 10


def test_a_wide_table_fits_a_terminal_and_loses_no_cell():
    header = [f"column_{i}" for i in range(14)]
    rows = [[f"row_{j}", *(f"cell_{j}_{i}_" for i in range(13))] for j in range(3)]
    text = Table("wide", "A title. " * 20, header, rows, "A note. " * 30).text()
    assert max(map(len, text.splitlines())) <= 100
    assert all(cell in text for row in [header, *rows] for cell in row)
