"""The kinds of input. Each is one module that fulfils `contract.InputKind`."""

from abstraction_jax.data.card import TaskCard
from abstraction_jax.data.examples import Examples
from abstraction_jax.data.kinds.contract import InputKind, Reading
from abstraction_jax.data.kinds.pictures import Pictures
from abstraction_jax.data.kinds.sounds import Sounds
from abstraction_jax.data.kinds.tables import Tables
from abstraction_jax.data.kinds.texts import Texts

# A new data set is of the first kind that takes it.
KINDS: dict[str, type[InputKind]] = {kind.NAME: kind for kind in (Texts, Sounds, Pictures, Tables)}


def of(card: TaskCard) -> type[InputKind]:
    return KINDS[card.kind]


def card_of(blank: TaskCard, parts: list[Examples], how: Reading) -> TaskCard:
    """Completes the card of a whole data set, which so far has only its name and classes."""
    return next(filter(None, (kind.card_of(blank, parts, how) for kind in KINDS.values())))
