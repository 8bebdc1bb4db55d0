"""The paper's nine claims, each as a few parts that all have to hold."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from abstraction_jax.paper.published import Key, keys
from abstraction_jax.paper.study import Study, cached, recomputed, scratch
from abstraction_jax.paper.verdicts import Verdict, at_least, at_most, every
from abstraction_jax.planning.defaults import PAPER_BASE
from abstraction_jax.report.statistics import Estimate
from abstraction_jax.report.table import Judged, Table
from abstraction_jax.stimulus.generator import TASKS, sister
from abstraction_jax.store.results import Row

TIE = 0.05  # Percentage points: the paper reports one decimal, and a tie counts for the block.
MUCH = 1.25

RULE = (
    "A comparison takes the difference of two mean test errors, with a 95% t interval whose "
    "variance adds the spread between repetitions and the binomial variance of the test set, for "
    f"both sides. A network beats another if the whole interval is at most {TIE} points (a tie "
    "counts for it), does not if the whole interval is above that, and is otherwise too close to "
    "call. A condition counts as run from two repetitions. On a task, a table's sets of bases are "
    f"averaged, unless the part speaks of single conditions. 'Much' is a factor of {MUCH} in "
    "error, and 'about as good' or 'near' is within it. A part or claim is decided once its open "
    "comparisons could no longer change it, and a claim is reproduced if all its parts are true. "
    "C8 is exact: a change in any run refutes it. C9 compares operations in place of errors, with "
    "no tie, and on a task averages all of a block's conditions, those on 200,000 examples too."
)

WIDE, MIDDLE, SMALL = "BA-100-50-50", "BA-0-50-50", "BA-0-0-50"
FOUR_TASKS = ("ang_crs", "ang_crs_ln", "blt_srp", "blt_srp_ln")  # Those of Tables 3 to 5 and 7.
_WORDS = {
    Verdict.HOLDS: "true",
    Verdict.FAILS: "false",
    Verdict.TOO_CLOSE: "too close",
    Verdict.NOT_RUN: "not run",
}


class Part(NamedTuple):
    statement: str
    verdict: Verdict
    comparisons: Mapping[str, Verdict]


class PaperClaim(NamedTuple):
    name: str
    statement: str
    parts: list[Part]

    @property
    def verdict(self) -> Verdict:
        return every(part.verdict for part in self.parts)


def _all(statement: str, comparisons: Mapping[str, Verdict]) -> Part:
    return Part(statement, every(comparisons.values()), comparisons)


def _some(statement: str, count: int, comparisons: Mapping[str, Verdict]) -> Part:
    return Part(statement, at_least(count, comparisons.values()), comparisons)


def _name(key: Key) -> str:
    return f"{key.task} on {'+'.join(key.bases)}"


def _is_on_sister(key: Key) -> bool:
    return key.bases[0] == sister(key.task)


def beats(a: Estimate | None, b: Estimate | None) -> Verdict:
    return at_most(a, b, TIE)


def _much_worse(a: Estimate | None, b: Estimate | None) -> Verdict:
    return ~at_most(a, b and b * MUCH)


class _Judge:
    def __init__(self, study: Study) -> None:
        self._found, self.estimate = study.found, study.estimate

    def error(self, table: int, arch: str, task: str) -> Estimate | None:
        return self.estimate(keys(table, arch=arch, task=task))

    def beats_plain(self, table: int, arch: str, plain: str = PAPER_BASE) -> dict[str, Verdict]:
        tasks = dict.fromkeys(key.task for key in keys(table, arch=arch))
        return {t: beats(self.error(table, arch, t), self.error(1, plain, t)) for t in tasks}

    def c1(self) -> list[Part]:
        wins = {
            key: beats(self.estimate([key]), self.estimate([scratch(key.task)]))
            for key in keys(2, 3)
        }
        exceptions = ("ang_crs_ln", "blt_srp")
        return [
            _all(
                "no condition beats scratch, except on ang_crs_ln and blt_srp",
                {_name(key): ~win for key, win in wins.items() if key.task not in exceptions},
            ),
            _all(
                "on each of those two, some condition does",
                {t: at_least(1, (wins[key] for key in keys(2, 3, task=t))) for t in exceptions},
            ),
            _all(
                "no condition with one base does, unless that is the sister task",
                {_name(key): ~wins[key] for key in keys(2) if not _is_on_sister(key)},
            ),
        ]

    def c2(self) -> list[Part]:
        tasks = ("ang_crs", "blt_srp", "blt_srp_ln")
        wins = {t: beats(self.error(3, MIDDLE, t), self.error(2, WIDE, t)) for t in tasks}
        return [_all("it does on ang_crs, blt_srp and blt_srp_ln", wins)]

    def c3(self) -> list[Part]:
        return [
            _all("it beats NN-60-40-20 on every task", self.beats_plain(4, MIDDLE, "NN-60-40-20")),
            _some("it beats scratch on at least three of four", 3, self.beats_plain(4, MIDDLE)),
        ]

    def c4(self) -> list[Part]:
        worse = {
            t: _much_worse(self.error(4, SMALL, t), self.error(4, MIDDLE, t)) for t in FOUR_TASKS
        }
        wins = self.beats_plain(4, SMALL)
        just_one = every([at_least(1, wins.values()), ~at_least(2, wins.values())])
        return [
            _some("it is much worse on at least three of four tasks", 3, worse),
            Part("it beats scratch on exactly one task", just_one, wins),
        ]

    def c5(self) -> list[Part]:
        as_good, varies = {}, {}
        for task in FOUR_TASKS:
            as_good[task] = ~_much_worse(self.error(5, SMALL, task), self.error(4, MIDDLE, task))
            if len(choices := keys(5, arch=SMALL, task=task)) == 2:
                a, b = (self.estimate([key]) for key in choices)
                varies[task] = at_least(1, [_much_worse(a, b), _much_worse(b, a)])
        return [
            _some("it is not much worse on at least three of four tasks", 3, as_good),
            _some("one set of bases is much worse than the other on two of three tasks", 2, varies),
        ]

    def c6(self) -> list[Part]:
        task = "ang_crs_ln"
        near = {
            arch: every(
                ~_much_worse(self.error(6, arch, task), self.estimate([key]))
                for key in keys(5, arch=arch, task=task)
            )
            for arch in (MIDDLE, SMALL)
        }
        return [
            *(
                _all(f"{arch} beats {name} on every task", self.beats_plain(6, arch, plain))
                for arch in (MIDDLE, SMALL)
                for name, plain in (("NN-70-50-30", "NN-70-50-30"), ("scratch", PAPER_BASE))
            ),
            _all("on ang_crs_ln, five bases come near the best four", near),
        ]

    def c7(self) -> list[Part]:
        def gap(task: str) -> Estimate | None:
            block, plain = self.error(8, SMALL, task), self.error(1, PAPER_BASE, task)
            return block - plain if block and plain else None

        worst = ("ang_tri_ln", "blt_srp_ln")
        others = [task for task in TASKS if task not in worst]
        losses = {task: ~win for task, win in self.beats_plain(8, SMALL).items()}
        return [
            _all(f"{MIDDLE} does on every task with four bases", self.beats_plain(7, MIDDLE)),
            _all(f"{MIDDLE} does on every task with five bases", self.beats_plain(8, MIDDLE)),
            _some(f"{SMALL} with five bases does not, on at least three of six tasks", 3, losses),
            _all(
                "it is furthest behind, in points, on ang_tri_ln and blt_srp_ln",
                {task: every(at_most(gap(t), gap(task)) for t in others) for task in worst},
            ),
        ]

    def c8(self) -> list[Part]:
        def unchanged(key: Key) -> Verdict:
            if key not in self._found:
                return Verdict.NOT_RUN
            changes = [row.forgetting for row in self._found[key].rows]
            if any(changes):
                return Verdict.FAILS
            return Verdict.NOT_RUN if None in changes else Verdict.HOLDS

        tables = {f"Table {n}": every(map(unchanged, keys(n))) for n in range(2, 9)}
        return [_all("no old task's test error changes in any block's model", tables)]

    def c9(self) -> list[Part]:
        def cheaper(arch: str, cost: Callable[[Row], float]) -> dict[str, Verdict]:
            by_task = {task: keys(*range(2, 9), arch=arch, task=task) for task in TASKS}
            return {
                task: at_most(self.estimate(blocks, cost), self.estimate([scratch(task)], cost))
                for task, blocks in by_task.items()
                if blocks
            }

        return [
            _all(f"{arch} does on every task, {how}", cheaper(arch, cost))
            for how, cost in (("with cached activations", cached), ("without", recomputed))
            for arch in (WIDE, MIDDLE, SMALL)
        ]


_CLAIMS = {
    _Judge.c1: "With one or two bases, a block beats scratch only on ang_crs_ln and blt_srp.",
    _Judge.c2: "BA-0-50-50 with two bases beats the larger BA-100-50-50 with one, on three tasks.",
    _Judge.c3: "With three bases, BA-0-50-50 beats NN-60-40-20, and nearly always scratch.",
    _Judge.c4: "With three bases, BA-0-0-50 is far behind BA-0-50-50, and beats scratch once.",
    _Judge.c5: "BA-0-0-50 on four bases is about as good as BA-0-50-50 on three, but it varies.",
    _Judge.c6: "With five bases, both blocks beat NN-70-50-30 and scratch.",
    _Judge.c7: "On 200,000 examples, BA-0-50-50 still beats scratch and BA-0-0-50 does not.",
    _Judge.c8: "The earlier tasks are not forgotten at all.",
    _Judge.c9: "A new task takes less computation than scratch, counted with a cache and without.",
}


def judge(study: Study) -> list[PaperClaim]:
    if study.is_reduced:  # The claims are about the paper's own numbers of examples.
        return []
    return [
        PaperClaim(f"C{number}", statement, rule(_Judge(study)))
        for number, (rule, statement) in enumerate(_CLAIMS.items(), start=1)
    ]


def tables(study: Study) -> list[Table]:
    """Returns the verdicts, and the parts that they rest on."""
    claims = judge(study)
    verdicts = [[c.name, c.statement, _judged(c.verdict), _tally(c.parts)] for c in claims]
    parts = [
        [claim.name, part.statement, _WORDS[part.verdict], _evidence(part.comparisons)]
        for claim in claims
        for part in claim.parts
    ]
    header = ["claim", "the paper says", "verdict", "parts"]
    part_header = ["claim", "part", "verdict", "comparisons"]
    return [
        Table("verdicts", "Verdicts", header, verdicts, RULE),
        Table("verdict_parts", "What each verdict rests on", part_header, parts, folded=True),
    ]


def _judged(verdict: Verdict) -> Judged:
    return Judged.of(verdict.value, {Verdict.HOLDS: True, Verdict.FAILS: False}.get(verdict))


def _tally(parts: list[Part]) -> str:
    counts = ((sum(part.verdict is kind for part in parts), word) for kind, word in _WORDS.items())
    return ", ".join(f"{count} {word}" for count, word in counts if count)


def _evidence(comparisons: Mapping[str, Verdict]) -> str:
    named = {w: [n for n, v in comparisons.items() if v is kind] for kind, w in _WORDS.items()}
    return "; ".join(f"{word}: {', '.join(names)}" for word, names in named.items() if names)
