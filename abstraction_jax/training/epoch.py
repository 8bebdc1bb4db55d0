"""One epoch as one compiled program: every step, validation and the best weights so far.

A *group* is the repetitions of one condition, which share their batches. Several groups of the same
shape can advance in one program. A step is written for one network and mapped over both.
"""

import functools
import operator
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import optax
from jax import Array

from abstraction_jax.models.network import Params
from abstraction_jax.training import evaluation
from abstraction_jax.training.batches import Batch, Source
from abstraction_jax.training.learner import Constants, Learner

Tree = TypeVar("Tree")

_MOST_EXAMPLES_FETCHED = 1000


class GroupState(NamedTuple):
    """The state of a group's networks. Every array has a leading axis of members."""

    params: Params
    optimizer_state: Any
    best_params: Params
    best_wrong: Array  # The validation errors and loss of `best_params`.
    best_loss: Array


class GroupInputs(NamedTuple):
    """What stays the same while a group trains."""

    constants: Constants
    train: Source
    valid: Source
    break_ties: Array
    noise_keys: Array  # One for each member, folded with the step.


class Scores(NamedTuple):
    train_loss: Array  # The mean over the epoch's steps, for each member.
    valid_wrong: Array
    valid_loss: Array
    improved: Array


class EpochPlan(NamedTuple):
    """What a group does next."""

    epoch: Array  # Epochs done so far.
    members: Array  # Which members train. Positions past the group's end are padding.
    rows: Array  # (steps, batch size): the examples of each step.


class _State(NamedTuple):
    params: Params
    optimizer_state: Any
    loss: Array


@functools.partial(jax.jit, static_argnames="method")
def initial_state(method: Learner, lesson: GroupInputs, keys: Array, given: Params) -> GroupState:
    """Returns a member for each key. Layers that are `given` take the place of new ones."""
    params = jax.vmap(method.init, in_axes=(0, None))(keys, lesson.train) | given
    optimizer_state = jax.vmap(method.optimizer(lesson.constants, jnp.array(0)).init)(params)
    worst = jnp.full(len(keys), len(lesson.valid) + 1, jnp.int32), jnp.zeros(len(keys))
    return GroupState(params, optimizer_state, params, *worst)


@functools.partial(jax.jit, static_argnames="method", donate_argnames="groups")
def run_epoch(
    method: Learner, groups: list[GroupState], lessons: list[GroupInputs], turns: list[EpochPlan]
) -> list[tuple[GroupState, Scores]]:
    """Trains the members named in `turns` for an epoch. The others stay as they are."""
    active = [_take(group, turn.members) for group, turn in zip(groups, turns, strict=True)]
    trained = _run_steps(method, active, lessons, turns)

    def finish(i: int) -> tuple[GroupState, Scores]:
        old, new, lesson = active[i], trained[i], lessons[i]
        kept = method.keep(new.params, lesson.constants)
        wrong, loss = evaluation.wrong_and_loss(method, kept, lesson.valid)
        wins_tie = lesson.break_ties & (wrong == old.best_wrong) & (loss < old.best_loss)
        improved = (wrong < old.best_wrong) | wins_tie
        best = jax.vmap(optax.tree.where)(
            improved, (kept, wrong, loss), (old.best_params, old.best_wrong, old.best_loss)
        )
        members = _put(
            groups[i], turns[i].members, GroupState(new.params, new.optimizer_state, *best)
        )
        return members, Scores(new.loss, wrong, loss, improved)

    return [finish(i) for i in range(len(groups))]


def _run_steps(
    method: Learner, groups: list[GroupState], lessons: list[GroupInputs], turns: list[EpochPlan]
) -> list[_State]:
    steps = len(turns[0].rows)

    def update(state: _State, key: Array, shared: Any, batch: Batch, step: Array) -> _State:
        constants, epoch = shared
        key = jax.random.fold_in(key, epoch * steps + step)
        gradient, loss = jax.grad(method.objective, has_aux=True)(
            state.params, constants, batch, key
        )
        updates, optimizer_state = method.optimizer(constants, epoch).update(
            gradient, state.optimizer_state, state.params
        )
        params = optax.apply_updates(state.params, updates)
        return _State(params, optimizer_state, state.loss + loss / steps)

    def fetch(lesson: GroupInputs, turn: EpochPlan, step: Array) -> Batch:
        return lesson.train.training_batch(turn.rows[step], turn.epoch * steps + step)

    update_group = jax.vmap(update, in_axes=(0, 0, None, None, None))
    states = [_State(g.params, g.optimizer_state, jnp.zeros_like(g.best_loss)) for g in groups]
    pairs = list(zip(lessons, turns, strict=True))
    keys = [_take(lesson.noise_keys, turn.members) for lesson, turn in pairs]
    shared = [(lesson.constants, turn.epoch) for lesson, turn in pairs]

    if len(groups) == 1:  # An axis of groups, even of length 1, costs a CPU some fusions.

        def alone(step: Array, state: _State) -> _State:
            return update_group(state, keys[0], shared[0], fetch(*pairs[0], step), step)

        return [jax.lax.fori_loop(0, steps, alone, states[0])]

    # Each group fetches from its own data, in its own kernels. So it fetches many batches at once.
    most = max(_MOST_EXAMPLES_FETCHED // turns[0].rows.shape[1], 1)
    at_once = max(n for n in range(1, most + 1) if steps % n == 0)
    update_groups = jax.vmap(update_group, in_axes=(0, 0, 0, 0, None))
    all_keys, all_shared = _stacked(keys), _stacked(shared)

    def together(state: _State, some_steps: Array) -> tuple[_State, None]:
        batches = [jax.vmap(functools.partial(fetch, *pair))(some_steps) for pair in pairs]
        return jax.lax.scan(
            lambda state, item: (update_groups(state, all_keys, all_shared, *item), None),
            state,
            (_stacked(batches, axis=1), some_steps),
        )

    end, _ = jax.lax.scan(together, _stacked(states), jnp.arange(steps).reshape(-1, at_once))
    return [jax.tree.map(operator.itemgetter(i), end) for i in range(len(groups))]


def _stacked(trees: list[Tree], axis: int = 0) -> Tree:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves, axis), *trees)


def _take(tree: Tree, members: Array) -> Tree:
    return jax.tree.map(lambda leaf: leaf.at[members].get(mode="clip"), tree)


def _put(tree: Tree, members: Array, values: Tree) -> Tree:
    return jax.tree.map(lambda leaf, new: leaf.at[members].set(new, mode="drop"), tree, values)
