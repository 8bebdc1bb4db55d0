"""One epoch as one compiled program: every step, validation and the best weights so far.

A *group* is the repetitions of one condition, which share their batches. Several groups, a *pack*,
can advance in one program. A step is written for one network and mapped over both.

The groups of a pack may differ in the widths of their layers and inputs. For the steps, each array
is then padded with zeros to the largest of its kind. A padded input or ReLU is always zero, so the
weights that it reads or feeds get no gradient, and stay zero too.
"""

import functools
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax import Array

from abstraction_jax import jax_state
from abstraction_jax.compiling import jit_for_few_calls
from abstraction_jax.models.base import EXAMPLES_AT_ONCE
from abstraction_jax.models.network import Params
from abstraction_jax.training import optimizers
from abstraction_jax.training.batches import Batch, Source
from abstraction_jax.training.objective import Constants, Learner

Tree = TypeVar("Tree")

_MOST_EXAMPLES_FETCHED = 1000
# A GPU loop is unrolled, so that a step can begin before the last has ended.
_STEPS_IN_A_LAUNCH = 5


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
    members: Array | None  # The members to train, or None for all. Positions past the end pad it.
    rows: Array  # (steps, batch size): the examples of each step.


@struct.dataclass
class PackInputs:
    """The groups' inputs, with each array once. XLA counts every argument against its memory."""

    arrays: list[Array]
    positions: tuple[int, ...] = struct.field(pytree_node=False)  # Of each leaf, in `arrays`.
    structure: Any = struct.field(pytree_node=False)

    @classmethod
    def of(cls, inputs: list[GroupInputs]) -> "PackInputs":
        leaves, structure = jax.tree.flatten(inputs)
        distinct = {id(leaf): leaf for leaf in leaves}
        position = {name: i for i, name in enumerate(distinct)}
        return cls(list(distinct.values()), tuple(position[id(x)] for x in leaves), structure)

    def by_group(self) -> list[GroupInputs]:
        return jax.tree.unflatten(self.structure, [self.arrays[i] for i in self.positions])


class _Carry(NamedTuple):
    params: Params
    optimizer_state: Any
    loss: Array


@functools.partial(jit_for_few_calls, static_argnums=0)
def initial_state(learner: Learner, inputs: GroupInputs, keys: Array, given: Params) -> GroupState:
    """Returns a member for each key. Layers that are `given` take the place of new ones."""
    params = jax.vmap(learner.init, in_axes=(0, None))(keys, inputs.train) | given
    optimizer_state = jax.vmap(learner.optimizer(inputs.constants, jnp.array(0)).init)(params)
    worst = jnp.full(len(keys), len(inputs.valid) + 1, jnp.int32), jnp.zeros(len(keys))
    return GroupState(params, optimizer_state, params, *worst)


@functools.partial(jax.jit, static_argnames="learner", donate_argnames="states")
def run_epoch(
    learner: Learner, states: list[GroupState], pack: PackInputs, plans: list[EpochPlan]
) -> list[tuple[GroupState, Scores]]:
    """Trains the members named in `plans` for an epoch. The others stay as they are."""
    inputs = pack.by_group()
    active = [_take(state, plan.members) for state, plan in zip(states, plans, strict=True)]
    trained = _run_steps(learner, active, inputs, plans)

    def finish(i: int) -> tuple[GroupState, Scores]:
        old, new, given = active[i], trained[i], inputs[i]
        kept = learner.keep(new.params, given.constants)
        wrong, loss = wrong_and_loss(learner, kept, given.valid)
        wins_tie = given.break_ties & (wrong == old.best_wrong) & (loss < old.best_loss)
        improved = (wrong < old.best_wrong) | wins_tie
        best = jax.vmap(optax.tree.where)(
            improved, (kept, wrong, loss), (old.best_params, old.best_wrong, old.best_loss)
        )
        state = _put(
            states[i], plans[i].members, GroupState(new.params, new.optimizer_state, *best)
        )
        return state, Scores(new.loss, wrong, loss, improved)

    return [finish(i) for i in range(len(states))]


def _run_steps(
    learner: Learner, states: list[GroupState], inputs: list[GroupInputs], plans: list[EpochPlan]
) -> list[_Carry]:
    steps = len(plans[0].rows)
    unroll = _STEPS_IN_A_LAUNCH if jax_state.platform() == "gpu" else 1

    def update(state: _Carry, key: Array, shared: Any, batch: Batch, step: Array) -> _Carry:
        constants, epoch = shared
        key = jax.random.fold_in(key, epoch * steps + step)
        params, optimizer_state, loss = optimizers.step(
            learner.optimizer(constants, epoch),
            lambda params: learner.objective(params, constants, batch, key),
            state.params,
            state.optimizer_state,
        )
        return _Carry(params, optimizer_state, state.loss + loss / steps)

    def fetch(given: GroupInputs, plan: EpochPlan, step: Array) -> Batch:
        return given.train.training_batch(plan.rows[step], plan.epoch * steps + step)

    update_group = jax.vmap(update, in_axes=(0, 0, None, None, None))
    starts = [_Carry(s.params, s.optimizer_state, jnp.zeros_like(s.best_loss)) for s in states]
    pairs = list(zip(inputs, plans, strict=True))
    keys = [_take(given.noise_keys, plan.members) for given, plan in pairs]
    shared = [(given.constants, plan.epoch) for given, plan in pairs]

    if len(states) == 1:  # Mapping over a single group would cost a CPU some fusions.

        def alone(step: Array, state: _Carry) -> _Carry:
            return update_group(state, keys[0], shared[0], fetch(*pairs[0], step), step)

        return [jax.lax.fori_loop(0, steps, alone, starts[0], unroll=unroll)]

    # Fetching takes separate kernels for each group, so many batches are fetched at once.
    most = max(_MOST_EXAMPLES_FETCHED // plans[0].rows.shape[1], 1)
    at_once = max(n for n in range(1, most + 1) if steps % n == 0)
    update_groups = jax.vmap(update_group, in_axes=(0, 0, 0, 0, None))
    all_keys, all_shared = _stacked(keys), _stacked(shared)

    def together(state: _Carry, some_steps: Array) -> tuple[_Carry, None]:
        batches = [jax.vmap(functools.partial(fetch, *pair))(some_steps) for pair in pairs]
        return jax.lax.scan(
            lambda state, item: (update_groups(state, all_keys, all_shared, *item), None),
            state,
            (_stacked(batches, axis=1), some_steps),
            unroll=unroll,
        )

    end, _ = jax.lax.scan(together, _stacked(starts), jnp.arange(steps).reshape(-1, at_once))
    return [_unstacked(end, i, like=start) for i, start in enumerate(starts)]


def wrong_and_loss(learner: Learner, params: Params, source: Source) -> tuple[Array, Array]:
    """Returns each member's number of errors and mean loss on a split, with its class weights."""
    size = min(EXAMPLES_AT_ONCE, len(source))

    def chunk(start: Array) -> tuple[Array, Array]:
        rows = start + jnp.arange(size)
        batch, is_real = source.batch(rows), rows < len(source)  # The last chunk may run over.
        weights = is_real if batch.weights is None else is_real * batch.weights

        def member(params: Params) -> tuple[Array, Array]:
            wrong, losses = learner.evaluate(params, batch)
            return jnp.sum(wrong * weights), jnp.sum(losses * weights, where=weights > 0)

        return jax.vmap(member)(params)

    wrong, loss = jax.lax.map(chunk, jnp.arange(0, len(source), size))
    return jnp.round(wrong.sum(axis=0)).astype(jnp.int32), loss.sum(axis=0) / len(source)


def _stacked(trees: list[Tree], axis: int = 0) -> Tree:
    """Stacks each array of the trees, padded at its ends with zeros to the largest shape."""

    def stack(*leaves: Array) -> Array:
        if len(shapes := {leaf.shape for leaf in leaves}) > 1:
            largest = np.max(list(shapes), axis=0)
            leaves = tuple(jnp.pad(x, [(0, n) for n in largest - x.shape]) for x in leaves)
        return jnp.stack(leaves, axis)

    return jax.tree.map(stack, *trees)


def _unstacked(stack: Tree, index: int, like: Tree) -> Tree:
    return jax.tree.map(lambda leaf, own: leaf[index, *map(slice, own.shape)], stack, like)


def _take(tree: Tree, members: Array | None) -> Tree:
    if members is None:
        return tree
    return jax.tree.map(lambda leaf: leaf.at[members].get(mode="clip"), tree)


def _put(tree: Tree, members: Array | None, values: Tree) -> Tree:
    if members is None:
        return values
    return jax.tree.map(lambda leaf, new: leaf.at[members].set(new, mode="drop"), tree, values)
