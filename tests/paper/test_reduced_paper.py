"""A reduced paper is marked and never judged, and `--tables` picks what is written."""

import dataclasses

from paper_samples import made_up
from samples import REPOSITORY, read_csv

from abstraction_jax.cli import flags
from abstraction_jax.paper import claims, published, trend
from abstraction_jax.paper.closing import closing_table
from abstraction_jax.paper.sections import paper_sections
from abstraction_jax.paper.study import published_for, studies
from abstraction_jax.planning.selection import Selection
from abstraction_jax.store import results


def error(key):
    return 30 - 2 * len(key.bases) + ("blt_srp" in key.bases) + (key.train_size < 330_000) * 9


def reduced(share):
    """Made-up results, with the recipe and the validation set that each size has by default."""
    rows = []
    for row in (row for row in made_up(error, spread=0) if row.repetition == 0):
        size = round(share * row.train_size)
        small = {"min_epoch_steps": 1000, "patience": 10, "break_ties": True}
        changes = {
            "train_size": size,
            "valid_size": min(size // 4, 10_000),
            "recipe": dataclasses.replace(row.recipe, **small if size < 180_000 else {}),
            "base_settings": f"base_train_size={round(share * 330_000)}" if row.bases else "",
            "condition": f"{row.condition} at {share}",
        }
        rows.append(dataclasses.replace(row, **changes))
    return rows


def test_the_launch_file_has_every_condition_of_the_paper_at_a_fifth():
    command = flags.parse(["--flagfile=launch/coffee.flags"])
    runs = Selection.of(command.sweep, **command.settings).runs
    names = (tuple(sorted(base.task.name for base in run.bases)) for run in runs)
    found = [
        (str(run.arch), run.task.name, bases, 5 * run.task.sizes.train)
        for run, bases in zip(runs, names, strict=True)
    ]
    assert sorted(found) == sorted(published.tables())


def test_the_launch_file_quotes_its_published_runs():
    (study,) = studies(results.read(REPOSITORY / "docs" / "results" / "coffee.csv"))
    means = {(arch, bases): mean for arch, bases, *_, mean in trend.table(study).rows}
    two, five, plain = (
        means[key]
        for key in (("BA-0-50-50", "2"), ("BA-0-50-50", "5"), ("NN-200-100-50", "scratch"))
    )
    quoted = f"from {two}% error on 2 bases to {five}% on 5, against {plain}% for scratch"
    assert quoted in (REPOSITORY / "launch" / "coffee.flags").read_text()


def test_a_reduced_paper_is_one_study_apart_from_the_full_one():
    full, larger, smaller = studies(made_up() + reduced(0.2) + reduced(0.6))
    assert [study.fraction for study in (full, larger, smaller)] == [1, 0.6, 0.2]
    assert full.found == studies(made_up())[0].found
    assert set(larger.found) == set(smaller.found) == set(published.tables())
    assert claims.judge(smaller) == [] and not any(map(published_for, reduced(0.2)))


def test_blocks_on_few_examples_over_larger_bases_are_no_reduced_paper():
    rows = [dataclasses.replace(row, base_settings="") for row in reduced(0.2)]
    assert studies(rows) == []


def test_everything_shown_of_a_reduced_paper_says_so():
    (section,) = paper_sections(reduced(0.2))
    names = [item.name for item in section.items]
    assert names[:9] == ["trend", *(f"table_{number}" for number in range(1, 9))]
    assert section.folder.startswith("reduced") and not {"claims", "distance"} & set(names)
    for item in section.items:
        if hasattr(item, "figure"):
            assert "reduced paper" in item.caption and "reduced" in item.figure.get_supxlabel()
        else:
            assert "reduced paper" in item.latex() and "published" not in item.markdown()
    assert "36,000 training examples" in section.items[8].title


def test_the_trend_averages_each_tasks_sets_of_bases():
    table = trend.table(*studies(reduced(0.2)))
    # On three bases, one of three sets for ang_crs has blt_srp, and one of two for ang_crs_ln.
    assert table.rows[1] == ["BA-0-50-50", "3", "24.3", "24.5", "24.0", "24.0", "24.2"]
    assert "BA-0-50-50 goes from 26.0% on 2 bases to 20.8% on 5 bases." in table.note
    assert closing_table(reduced(0.2), ()) == [table] and closing_table(made_up(), ()) == []
    assert [table.name for table in closing_table(made_up(), ["2"])] == ["table_2"]


def test_one_table_is_written_alone(command, tmp_path):
    results.write(tmp_path / "runs.csv", made_up())
    assert command("--mode=report", "--results=runs.csv", "--tables=2")[0] == 0
    tables = tmp_path / "workdir" / "tables"
    assert sorted(path.name for path in tables.iterdir()) == [
        f"table_2.{suffix}" for suffix in ("csv", "md", "tex")
    ]
    assert len(read_csv(tables / "table_2.csv")) == 8
    page = (tmp_path / "workdir" / "report.html").read_text()
    assert "Table 2: " in page and "Table 3: " not in page and "Sweep table" not in page


def test_a_table_without_runs_is_refused(refused, tmp_path):
    results.write(tmp_path / "a.csv", made_up()[:5])
    assert "no run of table 2" in refused("--mode=report", "--results=a.csv", "--tables=2")
