import pytest
from samples import REPOSITORY, flags, read_csv

from abstraction_jax.paper.published import keys, tables
from abstraction_jax.planning.catalog import Catalog
from abstraction_jax.planning.runs import with_prerequisites
from abstraction_jax.planning.selection import Selection
from abstraction_jax.planning.sweep import plan_sweep

pytestmark = pytest.mark.usefixtures("without_plots")

CLEAN = (
    "task,arch,bases,learning_rate,train_size\n"
    "ang_crs,BA-0-0-50,blt_srp+crs_ncrs,0.02,2500\n"
    "blt_srp,NN-30,,0.001,330000\n"
)


def planned(tmp_path, text):
    (tmp_path / "sweep.csv").write_bytes(text.encode())
    return [[run.id for run in e.runs] for e in plan_sweep(tmp_path / "sweep.csv", {}, Catalog())]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("+", " + "),
        CLEAN.upper(),
        CLEAN.replace("\n", ",\n,,,,,\n\n"),
        "My sweep,,,,\n" + CLEAN.replace("learning_rate", "Learning Rate"),
        "Learning rate\n# A comment, with a comma\n" + CLEAN + "# The end\n",
        "table," + CLEAN.replace("\n", "\n#1,").removesuffix("#1,"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("2500", "2.500"),
        CLEAN.replace("0.001", "1.00E-03").replace("2500", "2500.0"),
        CLEAN.replace("blt_srp+crs_ncrs", "crs_ncrs+blt_srp"),
    ],
)
def test_a_spreadsheets_file_gives_the_clean_files_runs(text, tmp_path):
    assert planned(tmp_path, text) == planned(tmp_path, CLEAN)


def test_a_list_of_numbers_may_have_decimal_commas_and_exponents(tmp_path):
    clean = planned(tmp_path, "task,search_rates,activation\nang_crs,0.01+1,leaky\n")
    assert planned(tmp_path, "task;search_rates;activation\nang_crs;1E+00 + 0,01;Leaky\n") == clean


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("blt_srp,NN", "blt_sharp,NN", "row 3: 'blt_sharp'"),
        ("0.001", "0,001", "row 3 has more cells"),
        ("NN-30", "NN-30\0", "NUL"),
        ("0.02", "fast", "row 2: learning_rate must be a number"),
        ("2500", "2.000", "row 2: '2.000' could be"),
        ("learning_rate", "learning_rat", "Did you mean learning_rate?"),
        ("train_size", "task", "twice"),
        ("ang_crs,", '"ang_crs,', "row 2 opens a quote"),
        ("task,arch,b", "task,arch\nang_crs,NN-30\n\ntask,arch,b", "rows 1 and 4 are different"),
        (CLEAN, "table,learning_rate\nrate;0,01\n", "row 2 is divided by ';'"),
        (CLEAN, 'task,ewc_strength\nang_crs,"100,1000"\n', "one number or two"),
        ("task,arch,bases,learning_rate,train_size\n", "", "no header"),
    ],
)
def test_a_sweep_is_checked_whole_before_anything_trains(old, new, words, refused, tmp_path):
    (tmp_path / "sweep.csv").write_text(CLEAN.replace(old, new))
    assert words in refused("--sweep=sweep.csv")


def test_the_paper_is_117_conditions_and_585_networks():
    experiments = plan_sweep(
        REPOSITORY / "launch" / "paper.csv", {"controls": ("none",)}, Catalog()
    )
    runs = with_prerequisites(run for each in experiments for run in each.runs)
    assert (len({run.condition for run in runs}), len(runs)) == (117, 585)
    bases = (tuple(sorted(base.outline.name for base in run.bases)) for run in runs)
    keys = zip(runs, bases, strict=True)
    assert {(str(r.arch), r.task.name, b, r.task.sizes.train) for r, b in keys} == set(tables())


@pytest.mark.parametrize(
    ("table", "others"), [(4, {"NN-60-40-20"}), (6, {"NN-70-50-30"}), (8, set())]
)
def test_one_table_of_the_paper_brings_its_baselines(table, others):
    selection = Selection.of("launch/paper.csv", table, controls="none")
    runs = [run for experiment in selection.experiments for run in experiment.runs]
    assert sum(bool(run.bases) for run in runs) == 5 * len(keys(table))
    plain = {(str(r.arch), r.task.name, r.task.sizes.train) for r in runs if not r.bases}
    archs = {"NN-200-100-50", *others}
    assert plain == {(arch, key.task, 330_000) for arch in archs for key in keys(table)}


def test_a_dry_run_names_the_rows_of_the_chosen_tables(command, tmp_path):
    (tmp_path / "sweep.csv").write_text("table,seed\nA + b,1\nc,2\n\nB,3\n")
    out = command("--sweep=sweep.csv", "--task=ang_crs", "--tables=b", "--dry_run")[1]
    assert [line.split()[-1] for line in out.splitlines() if line.startswith("NN-")] == ["2", "5"]


@pytest.mark.parametrize("pack", [1, 3])
def test_one_failed_run_does_not_stop_the_others(pack, command, tmp_path):
    (tmp_path / "sweep.csv").write_text("learning_rate,table\n1e6,<i>a\n0.02,<i>a\n0.03,=1*1\n")
    status, _, log = command(*flags(controls="none", sweep="sweep.csv", pack=pack))
    assert status == 1 and log.splitlines()[-1].startswith("Failed: BA-0-0-4 on ang_crs")
    assert log.endswith("(Row 2 of the sweep.)\n")
    rows = read_csv(tmp_path / "workdir" / "results.csv")
    assert [(row["learning_rate"], row["table"]) for row in rows if row["diverged"] == "False"] == [
        ("0.01", ""),
        ("0.02", "<i>a"),
        ("0.03", "'=1*1"),
    ]
    page = (tmp_path / "workdir" / "report.html").read_text()
    assert "Sweep table &lt;i&gt;a" in page and "<i>" not in page
