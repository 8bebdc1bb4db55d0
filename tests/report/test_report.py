"""Tables and verdicts, on made-up results whose verdicts are known."""

import dataclasses
import re

import numpy as np
import pytest
import scipy.stats
from paper_samples import as_claimed, made_up
from samples import read_csv

from abstraction_jax.errors import UserError
from abstraction_jax.models.stated_error import wilson_interval
from abstraction_jax.paper import base_variance, claims, published
from abstraction_jax.paper import tables as paper_tables
from abstraction_jax.paper.study import published_for, studies
from abstraction_jax.paper.verdicts import Verdict, at_least
from abstraction_jax.report import comparison
from abstraction_jax.report.statistics import Estimate
from abstraction_jax.report.table import Bold, Table
from abstraction_jax.store import results
from abstraction_jax.store.results import Row

HOLDS, FAILS, TOO_CLOSE, NOT_RUN = Verdict


def verdicts(rows):
    return {claim.name: claim.verdict for claim in claims.judge(studies(rows)[0])}


def claims_that(verdict, rows):
    return " ".join(name for name, found in verdicts(rows).items() if found is verdict)


def test_every_claim_can_hold():
    def error(key):  # For C5, two tasks need one set of bases that is much better than the other.
        lucky = (key.arch, published.tables()[key]) == ("BA-0-0-50", 5) and "blt_srp" in key.bases
        return 6 if lucky and key.task == "ang_crs" else as_claimed(key)

    assert set(verdicts(made_up(error)).values()) == {HOLDS}


@pytest.mark.parametrize(
    ("table", "arch", "error", "claim"),
    [
        (2, "BA-100-50-50", 5, "C1"),
        (3, "BA-0-50-50", 49, "C2"),
        (4, "BA-0-50-50", 25, "C3"),
        (4, "BA-0-0-50", 10, "C4"),
        (5, "BA-0-0-50", 10, "C5"),
        (6, "BA-0-0-50", 25, "C6"),
        (8, "BA-0-0-50", 10, "C7"),
    ],
)
def test_each_claim_about_errors_can_fail(table, arch, error, claim):
    def changed(key):
        return error if (published.tables()[key], key.arch) == (table, arch) else as_claimed(key)

    assert verdicts(made_up(changed))[claim] is FAILS
    assert verdicts(made_up())[claim] is not FAILS


def test_forgetting_and_computation_can_fail():
    assert claims_that(FAILS, made_up(forgetting=0.01)) == "C8"
    rows = [dataclasses.replace(row, base_flops=row.base_flops * 100) for row in made_up()]
    assert claims_that(FAILS, rows) == "C9"


def test_both_the_spread_and_the_test_set_can_make_a_claim_too_close():
    def error(key):
        return 19.5 if key.bases else 20

    def with_test_size(size, spread):
        return verdicts(made_up(error, spread, test_size=size))["C3"]

    assert with_test_size(10**7, spread=0.01) is HOLDS
    assert with_test_size(10**4, spread=0.01) is TOO_CLOSE
    assert with_test_size(10**7, spread=2) is TOO_CLOSE


def test_partial_results_decide_only_what_they_can():
    rows = [row for row in made_up() if len(row.base_names) in (0, 3)]
    assert claims_that(HOLDS, rows) == "C3 C4"
    assert claims_that(NOT_RUN, rows) == "C1 C2 C5 C6 C7 C8 C9"
    assert claims_that(HOLDS, [row for row in rows if row.repetition == 0]) == ""


def test_a_verdict_shows_which_of_its_parts_hold():
    def error(key):
        return 25 if (published.tables()[key], key.arch) == (4, "BA-0-0-50") else as_claimed(key)

    summary, parts = claims.tables(studies(made_up(error))[0])
    assert summary.rows[3][2:] == ["not reproduced", "1 true, 1 false"]
    every_task = "ang_crs, ang_crs_ln, blt_srp, blt_srp_ln"
    evidence = [row[3] for row in parts.rows if row[0] == "C4"]
    assert evidence == [f"true: {every_task}", f"false: {every_task}"]


def test_open_verdicts_matter_only_if_they_could_change_the_outcome():
    assert at_least(2, [HOLDS, HOLDS, NOT_RUN]) is HOLDS
    assert at_least(2, [FAILS, FAILS, NOT_RUN]) is FAILS
    assert at_least(2, [HOLDS, TOO_CLOSE, NOT_RUN]) is NOT_RUN
    assert at_least(2, [HOLDS, TOO_CLOSE, FAILS]) is TOO_CLOSE


def test_intervals_match_scipy():
    a, b = [5.0, 5.5, 6.5, 5.2], [4.0, 4.1, 4.9]
    welch = scipy.stats.ttest_ind(a, b, equal_var=False).confidence_interval()
    np.testing.assert_allclose((Estimate.of(a) - Estimate.of(b)).interval(), welch)
    wilson = scipy.stats.binomtest(7, 200).proportion_ci(method="wilson")
    np.testing.assert_allclose(wilson_interval(3.5, 200), 100 * np.array(wilson))


def test_averaging_conditions_does_not_enlarge_their_test_set():
    one = Estimate.of([9.0, 11.0], 10_000)
    assert Estimate.average([one] * 4).test_variance == pytest.approx(one.test_variance)


def test_the_papers_tables_bold_what_beats_or_ties_scratch():
    tie = {"ang_crs": 20.04, "blt_srp": 20.06}
    study = studies(made_up(lambda key: tie.get(key.task, 1) if key.bases else 20))[0]
    tables = paper_tables.numbered_tables(study)
    assert [len(table.rows) for table in tables] == [6, 8, 9, 9, 7, 6, 7, 6]
    assert tables[0].rows[0][:3] == ("ang_crs", "20.0 (19.8-20.2)", "5.5 (5.4-5.9)")
    bold = {row[0]: isinstance(row[2], Bold) for row in tables[5].rows}
    assert bold["ang_crs"] and not bold["blt_srp"]


def test_the_margins_average_a_tables_bases_and_bold_what_the_verdicts_call_a_win():
    def error(key):
        if key.task == "ang_crs" and key.bases:
            return 13 if "ang_crs_ln" in key.bases else 16
        return 19.8 if key.bases else 20

    rows = [row for row in made_up(error) if len(row.base_names) != 5]
    table = paper_tables.differences(studies(rows)[0])
    lines = {tuple(row[:3]): dict(zip(table.header, row, strict=True)) for row in table.rows}
    three = lines["BA-0-50-50", "3", "330,000"]
    # The variances are 15 * 85 and 20 * 80 over 10,000 examples, and 0.005 (1 + 1 / 3) for spread.
    assert three["ang_crs"] == "-5.0 (-6.1 to -3.9)" and isinstance(three["ang_crs"], Bold)
    assert three["blt_srp"].startswith("-0.2") and not isinstance(three["blt_srp"], Bold)
    assert three["crs_ncrs"] == "" and lines["BA-0-0-50", "5", "180,000"]["crs_ncrs"] == "not run"


def test_paired_bases_are_compared_with_shared_ones():
    paired = [
        dataclasses.replace(row, condition=f"{row.condition}p", base_settings="paired_bases")
        for row in made_up(lambda key: 10, spread=0.4)
        if (row.arch, len(row.base_names), row.train_size) == ("BA-0-0-50", 5, 330_000)
    ]
    found = studies(made_up(lambda key: 10) + paired)
    *tasks, overall = base_variance.table(found[0], found).rows
    assert len(tasks) == 6 and overall[3::2] == ["1.6%", "6.3%"]
    assert tasks[0][2:] == ["10.0 (9.8-10.2)", "0.16", "10.0 (9.2-10.8)", "0.63"]
    assert not base_variance.table(found[1], found).rows


def test_other_settings_are_never_mixed_into_the_papers_tables():
    other = [
        Row.from_cells(
            row.cells | {"condition": f"{row.condition}x", "learning_rate": 0.5, "test_error": 1}
        )
        for row in made_up()
    ]
    paper, variant = studies(made_up() + other)
    assert (paper.changes, variant.changes) == ("", "learning_rate=0.5")
    assert paper.found == studies(made_up())[0].found
    table = comparison.comparison(made_up()[:5] + other[:5], published_for)
    assert [row[3] for row in table.rows] == ["learning_rate=0.01", "learning_rate=0.5"]
    assert [row[-1] for row in table.rows] == ["5.5 (5.4-5.9)", ""]


def test_exports_keep_text_as_text():
    table = Table("t", "T", ["a_b", "c"], [["50% | <b>", Bold("x_1 & $")]])
    assert r"| 50% \| \<b\> | **x_1 \& \$** |" in table.markdown()
    assert r"\textbf{x\_1 \& \$}" in table.latex() and r"50\%" in table.latex()


def test_a_report_is_rebuilt_from_several_machines_files(command, tmp_path):
    rows = made_up()
    results.write(tmp_path / "workdir" / "results.csv", rows[:400])
    results.write(tmp_path / "other.csv", rows[300:])
    status, out, _ = command("--mode=report", "--results=other.csv")
    assert status == 0 and re.search("C3 +reproduced", out) and "C9 " in out
    assert "distance from the paper" in "".join(out.splitlines()[-3:])
    assert results.read(tmp_path / "workdir" / "results.csv") == results.in_order(rows)
    assert len(read_csv(tmp_path / "workdir" / "tables" / "table_4.csv")) == 9
    assert (
        r"\textbf{10.0 (9.8-10.2)}" in (tmp_path / "workdir" / "tables" / "table_4.tex").read_text()
    )
    assert (tmp_path / "workdir" / "report.html").read_text().count("<img") == 2


def test_files_with_differing_data_are_not_merged(refused, tmp_path):
    results.write(tmp_path / "a.csv", made_up()[:5])
    results.write(tmp_path / "b.csv", made_up(data="other")[30:35])
    message = refused("--mode=report", "--results=a.csv,b.csv")
    assert "a.csv and b.csv have different data for ang_crs" in message
    joined = (tmp_path / "a.csv").read_text() + (tmp_path / "b.csv").read_text()
    (tmp_path / "c.csv").write_text(joined)
    assert "c.csv has different data" in refused("--mode=report", "--results=c.csv")


def test_a_gpus_results_merge_with_a_cpus_but_not_into_one_condition():
    on_a_cpu, on_a_gpu = made_up(device="cpu:0")[:5], made_up(device="gpu:0", data="other")[30:35]
    assert on_a_cpu[0].task == on_a_gpu[0].task
    assert len(results.merge(on_a_cpu, {"gpu.csv": on_a_gpu})) == 10
    with pytest.raises(UserError, match="different data"):
        results.merge(on_a_cpu[:2], {"gpu.csv": made_up(device="gpu:0", data="other")[2:5]})


def test_a_report_leaves_someone_elses_tables_alone(command, tmp_path):
    results.write(tmp_path / "a.csv", made_up()[:5])
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables" / "table_1.tex").write_text("mine")
    status, _, log = command("--mode=report", "--workdir=.", "--results=a.csv")
    assert status == 2 and "tables is not from our report" in log
    assert (tmp_path / "tables" / "table_1.tex").read_text() == "mine"


def test_a_report_of_no_runs_says_so(command, tmp_path):
    results.write(tmp_path / "a.csv", [])
    status, out, _ = command("--mode=report", "--results=a.csv")
    assert status == 0 and "No run has finished" in out


def test_results_may_come_back_from_a_spreadsheet_with_decimal_commas(tmp_path):
    rows = made_up(dead_units="12.5", gradient="1.00e-03 nan", search_rates="0.01")[:5]
    results.write(tmp_path / "a.csv", rows)
    (tmp_path / "b.csv").write_text(
        (tmp_path / "a.csv").read_text().replace(",", ";").replace(".", ",")
    )
    assert results.read(tmp_path / "b.csv") == rows


def test_a_long_table_continues_in_another_latex_float():
    latex = Table("t", "T", ["n"], [[f"row {n}."] for n in range(70)], caption="Alone").latex()
    assert re.findall(r"caption\{(\w+)", latex) == ["Alone", "T", "T"]
    assert re.findall(r"row (\d+)", latex) == [str(n) for n in range(70)]
