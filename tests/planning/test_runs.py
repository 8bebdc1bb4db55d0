"""Naming runs, and planning which to train. Nothing here trains."""

import pytest
from samples import TINY, noise_dataset

from abstraction_jax.errors import UserError
from abstraction_jax.execution import allotment, devices, machine, measure
from abstraction_jax.execution.allotment import Allotment
from abstraction_jax.execution.devices import Devices
from abstraction_jax.execution.events import Ended
from abstraction_jax.execution.resources import Resources
from abstraction_jax.execution.scheduler import Schedule, hand_out
from abstraction_jax.models.architecture import Architecture
from abstraction_jax.planning import defaults
from abstraction_jax.planning import jobs as graph
from abstraction_jax.planning.catalog import Catalog
from abstraction_jax.planning.options import parse_all
from abstraction_jax.planning.plan import plan
from abstraction_jax.planning.runs import with_prerequisites
from abstraction_jax.planning.selection import Selection
from abstraction_jax.planning.tasks import UserTask

MAIN_JOB = {"task": "ang_crs", "arch": "BA-0-0-50", "bases": "ang_tri_ln,ang_crs_ln,crs_ncrs"}
CPU = Devices("cpu", 1, None)
H100 = Devices("gpu", 1, int(0.75 * 85e9))  # JAX takes three quarters of its memory.


def runs_of(**settings):
    return with_prerequisites(plan(parse_all(settings), Catalog()).runs)


def jobs_of(**settings):
    return graph.missing(runs_of(**settings), lambda run: False)


def roles(runs):
    return {
        r.id: "block" if r.bases else "scratch" if r.task.name == "ang_crs" else "base"
        for r in runs
    }


@pytest.mark.parametrize(
    ("change", "retrained"),
    [
        ({"learning_rate": 0.02}, {"block", "scratch"}),
        ({"train_size": 120}, {"block", "scratch"}),
        ({"valid_size": 70}, {"block", "scratch"}),
        ({"arch": "BA-0-4-4"}, {"block"}),
        ({"base_learning_rate": 0.02}, {"base", "block"}),
        ({"base_train_size": 120}, {"base", "block"}),
        ({"base_arch": "NN-9-6-4"}, {"base", "block", "scratch"}),
        ({"seed": 1}, {"base", "block", "scratch"}),
        ({"background": 0.3}, {"base", "block", "scratch"}),
        ({"learning_rate": "1e-2", "momentum": 0, "bases": "blt_srp,BLT_SRP"}, set()),
    ],
)
def test_a_changed_setting_renames_exactly_what_depends_on_it(change, retrained):
    before, after = roles(runs_of(**TINY)), roles(runs_of(**TINY | change))
    assert {role for run, role in after.items() if run not in before} == retrained


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, (188, 0.9944, 1128)),
        ({"batch_size": 8}, (47, 0.9779, 282)),
        ({"patience": 5}, (5, 0.8106, 30)),
        ({"patience": 5, "max_epochs": 7, "rate_decay": 1}, (5, 1, 7)),
    ],
)
def test_derived_defaults_follow_the_users_settings(given, expected):
    task = UserTask.of(noise_dataset(train=256), 0)
    recipe = defaults.recipe_for(task, Architecture.parse("NN-5"), given)
    assert (recipe.patience, recipe.rate_decay, recipe.max_epochs) == expected


def test_a_sequence_of_one_task_is_the_start_of_a_longer_one():
    settings = {"arch": "BA-8", "base_arch": "NN-8", "repetitions": 1, "controls": "finetune"}
    short, long = (runs_of(sequence=tasks, **settings) for tasks in ("ang_crs", "ang_crs,blt_srp"))
    assert str(short[-1].arch) == "NN-8" and {r.id for r in short} < {r.id for r in long}


def test_the_order_of_bases_changes_nothing():
    turned = MAIN_JOB | {"bases": "crs_ncrs,ang_tri_ln,ang_crs_ln"}
    assert roles(runs_of(**MAIN_JOB)) == roles(runs_of(**turned))


def test_settings_that_are_off_are_not_in_the_description():
    description = runs_of(task="ang_crs")[0].describe()
    assert set(description) == {"maths", "task", "arch", "recipe"}
    assert "momentum" not in description["recipe"]


def test_paired_repetitions_have_their_own_bases_and_one_condition():
    for paired, repetitions in ((False, [0, 0, 0]), (True, [0, 1, 2])):
        blocks = [
            r for r in runs_of(**TINY | {"repetitions": 3, "paired_bases": paired}) if r.bases
        ]
        assert [run.bases[0].repetition for run in blocks] == repetitions
        assert len({run.condition for run in blocks}) == 1
        assert len({run.group for run in blocks}) == len(set(repetitions))


def test_a_long_sequence_is_planned_with_each_column_once():
    runs = runs_of(sequence=["ang_crs", "blt_srp"] * 15, repetitions=2, paired_bases=True)
    assert [len(run.bases) for run in runs if run.bases and run.repetition] == list(range(1, 30))


def test_bases_go_before_the_control_that_nothing_waits_for():
    names = [job.first.task.name for job in jobs_of(**MAIN_JOB, repetitions=1)]
    assert names[3:] == ["ang_crs", "ang_crs"]


def test_activations_are_cached_only_where_they_fit():
    block = next(job for job in jobs_of(**MAIN_JOB) if job.first.bases)
    assert graph.within_memory(block, 2 * 10**9, cache=True).cache
    assert not graph.within_memory(block, 6 * 10**8, cache=True).cache
    with pytest.raises(UserError, match="memory"):
        graph.within_memory(block, 10**8, cache=True)


@pytest.mark.parametrize(
    ("settings", "label"),
    [
        ({"average_sparsity": False, "base_average_sparsity": False}, ""),
        ({"base_average_sparsity": False}, "base_average_sparsity=False"),
        ({"base_sparsity": 0}, "base_sparsity=0.0"),
    ],
)
def test_bases_are_not_set_apart_by_a_reading_that_their_block_shares(settings, label):
    (block,) = (run for run in runs_of(**MAIN_JOB, **settings, repetitions=1) if run.bases)
    assert measure._base_settings(block) == label


def test_the_memory_budget_limits_the_workers(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 16)
    jobs = jobs_of(task="ang_crs") * 20
    assert jobs[0].memory == pytest.approx(5e8, rel=0.1)
    counts = [allotment.allot(Resources(memory_gb=gb), CPU, jobs).workers for gb in (2, 6, 99)]
    assert counts == [1, 4, 16]


def test_the_default_budget_is_half_of_a_slurm_jobs_memory(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "6000")
    assert Resources().budget == 3000 * 2**20


@pytest.mark.parametrize(
    ("platform", "packs_that_fit", "asked", "workers"),
    [
        ("gpu", 1, None, 2),
        ("gpu", 2, None, 4),
        ("gpu", 9, None, 6),
        ("gpu", 9, 2, 2),
        ("tpu", 9, 8, 2),
    ],
)
def test_workers_share_a_gpu_only_if_each_can_hold_a_whole_pack(
    platform, packs_that_fit, asked, workers, monkeypatch
):
    monkeypatch.setattr(machine, "cores", lambda: 16)
    archs = ("NN-200-100-50", "NN-30", "NN-20", "NN-10")
    jobs = [
        job
        for a in archs
        for seed in range(4)
        for job in jobs_of(task="ang_crs", arch=a, seed=seed)
    ]
    pack = 4 * jobs[0].memory
    two = Devices(platform, 2, int((1.2 * packs_that_fit + 0.1) * pack))
    found = allotment.allot(Resources(workers=asked, memory_gb=99), two, jobs)
    assert (found.workers, found.on_each_gpu) == (workers, workers // 2)
    assert pack <= found.device_bytes <= two.memory / found.on_each_gpu


def test_a_gpu_worker_is_budgeted_more_of_the_host_than_a_cpus(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 3)
    jobs = [
        job for arch in ("NN-9", "NN-9-9", "NN-9-9-9") for job in jobs_of(task="ang_crs", arch=arch)
    ]
    allowed = Resources(memory_gb=6.5)
    assert [allotment.allot(allowed, each, jobs).workers for each in (CPU, H100)] == [3, 2]


def test_the_paper_is_seven_packs_on_a_gpu_and_keeps_its_shapes_on_a_cpu(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 16)
    allowed = Resources(memory_gb=32)
    asked = graph.missing(Selection.of("launch/paper.csv", controls="none").runs, lambda run: False)
    assert len({allotment.within_budget(job, allowed, CPU).shape for job in asked}) == 17

    jobs = [allotment.within_budget(job, allowed, H100) for job in asked]
    allotted = allotment.allot(allowed, H100, jobs)
    schedule, sizes = Schedule(jobs, allotted, lambda event: None), []
    while pack := schedule.next_pack(running=[]):
        sizes.append(len(pack))
        for job in pack:
            schedule.hear(Ended(job.id))
    assert allotted.workers == 3 and sorted(sizes) == [6, 8, 13, 13, 22, 24, 31]


@pytest.mark.parametrize(
    ("settings", "shapes"),
    [
        ({}, 1),
        ({"optimizer": "adam"}, 1),
        ({"activation": "sigmoid"}, 2),
        ({"dropout": 0.5}, 2),
        ({"bagging": 2}, 2),
    ],
)
def test_only_networks_that_padding_leaves_alone_share_a_shape(settings, shapes):
    jobs = [jobs_of(task="ang_crs", arch=arch, **settings)[0] for arch in ("NN-9-4", "NN-5-6")]
    assert len({allotment.within_budget(job, Resources(), H100).shape for job in jobs}) == shapes


def test_workers_take_the_visible_gpus_in_turn_and_divide_their_memory(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    two = Devices("gpu", 2, 10**10)
    assert [devices.confinement(two, slot, 3) for slot in range(4)] == [
        {"CUDA_VISIBLE_DEVICES": gpu, "XLA_CLIENT_MEM_FRACTION": "0.25"} for gpu in "3535"
    ]
    assert devices.can_be_shared(two)
    monkeypatch.setenv("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.95")
    assert not devices.can_be_shared(two)


def test_a_pack_has_ready_jobs_of_one_shape_that_fit():
    jobs = jobs_of(**MAIN_JOB, repetitions=1)
    size = jobs[0].memory

    def pack(host, running=()):
        schedule = Schedule(jobs, Allotment(2, 32, host, 10**12), print)
        return schedule.next_pack(running)

    assert pack(10**12) == jobs[:4]
    assert pack(2 * size) == jobs[:2]
    assert pack(2 * size, running=jobs[:1]) == jobs[1:2]


def test_idle_workers_share_the_ready_jobs():
    jobs = jobs_of(**MAIN_JOB, repetitions=1)
    schedule = Schedule(jobs, Allotment(8, 32, 10**12, 10**12), print)
    assert [len(schedule.next_pack([], idle)) for idle in (1, 2, 8)] == [4, 2, 1]


@pytest.mark.parametrize(("pack", "blocks_started"), [(1, 1), (32, 0)])
def test_a_pack_waits_for_jobs_whose_bases_are_training(pack, blocks_started):
    both = [
        runs_of(task="ang_crs", bases=base, controls="none") for base in ("blt_srp", "crs_ncrs")
    ]
    *bases, one, other = jobs = graph.missing(both[0] + both[1], lambda run: False)
    schedule = Schedule(jobs, Allotment(2, pack, 10**12, 10**12), print)
    schedule.hear(Ended(bases[0].id))
    assert len(schedule.next_pack(running=bases[1:])) == blocks_started
    schedule.hear(Ended(bases[1].id))
    assert schedule.next_pack(running=[]) == [one, other][:pack]


def test_a_running_search_does_not_hold_back_the_trials_of_another():
    searches = (runs_of(task=task, search_rates=(0.01, 0.1)) for task in ("ang_crs", "blt_srp"))
    jobs = graph.missing([run for runs in searches for run in runs], lambda run: False)
    ours, theirs = (
        [job for job in jobs if job.first.is_trial and job.first.task.name == task]
        for task in ("ang_crs", "blt_srp")
    )
    schedule = Schedule(jobs, Allotment(2, 32, 10**12, 10**12), print)
    assert schedule.next_pack(running=ours) == theirs != []


@pytest.mark.parametrize(
    ("gpus", "sizes"), [("000", [4, 0, 0]), ("001122", [2, 0, 1, 0, 1, 0]), ("0101", [2, 2, 0, 0])]
)
def test_jobs_of_one_shape_make_one_pack_on_each_gpu(gpus, sizes):
    class Worker:
        is_idle = property(lambda self: not self.jobs)

        def __init__(self, device):
            self.device, self.jobs = device, []

        def give(self, jobs):
            self.jobs = jobs

    jobs, crew = jobs_of(**MAIN_JOB, repetitions=1), list(map(Worker, gpus))
    hand_out(Schedule(jobs, Allotment(len(crew), 32, 10**12, 10**12), print), crew)
    assert [len(worker.jobs) for worker in crew] == sizes


def test_a_failure_cancels_only_what_needs_it():
    jobs = jobs_of(**MAIN_JOB, repetitions=1)
    schedule = Schedule(jobs, Allotment(1, 1, 0, 0), lambda event: None)
    schedule.hear(Ended(jobs[0].id, "it broke"))
    assert len(schedule.failures) == 2
    assert [job.first.bases for job in schedule.left.values()] == [()] * 3
