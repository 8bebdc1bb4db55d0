"""`train` and `predict` as a scikit-learn classifier."""

# ruff: noqa: N803  scikit-learn calls the inputs X.

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from abstraction_jax.api import inference, training, updating
from abstraction_jax.data import arrays, labels
from abstraction_jax.data.readers import python_lists
from abstraction_jax.errors import UserError
from abstraction_jax.models.architecture import CLOSED_FORMS
from abstraction_jax.models.model import Model
from abstraction_jax.planning.options import STYLE

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
    from sklearn.utils import Tags, multiclass, validation
    from sklearn.utils.metaestimators import available_if
except ImportError as error:
    raise ImportError("BlockClassifier needs scikit-learn: install the extra `sklearn`.") from error

_LEFT_OUT = {*STYLE, "class_weight"} - {"data_seed"}  # X is never a task of stimuli.
_KEYWORDS = ["bases", "name", "cache", "memory_gb", "random_state"]
_KEYWORDS += [name for name in training.SETTINGS if name not in _LEFT_OUT]
# scikit-learn finds an estimator's parameters in the signature of its constructor.
_Parameters: Any = dataclasses.make_dataclass(
    "_Parameters",
    [*((name, Any, None) for name in _KEYWORDS), ("class_weight", Any, "auto")],
    repr=False,
    eq=False,
)


@contextlib.contextmanager
def _as_user_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UserError(str(error)) from error


@_as_user_error()
def _checked_labels(y: Any) -> np.ndarray:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    try:
        y = validation.column_or_1d(y, warn=True)
    except ValueError as error:
        raise ValueError(f"{error} An example cannot have several labels.") from error
    validation.assert_all_finite(y, input_name="y")
    multiclass.check_classification_targets(y)
    return y


def _can_be_updated(estimator: Any) -> bool:
    return estimator.arch is None or str(estimator.arch).upper() in CLOSED_FORMS


class BlockClassifier(ClassifierMixin, TransformerMixin, BaseEstimator, _Parameters):  # type: ignore[misc]
    """A block on `bases`, or without them a plain network.

    It takes the keywords of `train`, and `random_state` in place of `seed`. None stands for the
    default, but as `class_weight` it means no weights. X may be an array, a data frame, or a list
    of texts, paths or PIL images. After `fit`, `model_` is the model, which `save` writes.

    >>> from sklearn.model_selection import cross_val_score
    >>> scores = cross_val_score(aj.BlockClassifier(arch="KERNEL"), x, y, cv=2)
    >>> bool(scores.mean() > 0.9)
    True
    """

    model_: Model
    classes_: np.ndarray

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        return self._fit(X, y, groups, self.arch)

    @available_if(_can_be_updated)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, groups: Any = None) -> Self:
        """Adds examples, as `update` does. New classes need no notice, so `classes` is ignored."""
        if not hasattr(self, "model_"):
            return self._fit(X, y, groups, self.arch or (None if self.bases else "LINEAR"))
        inputs, y = self._checked(X, reset=False), _checked_labels(y)
        self.model_ = updating.update(self.model_, inputs, y, groups=groups, **self._resources)
        every, known = np.union1d(self.classes_, y), map(str, self.model_.columns[-1].task.classes)
        # A class is gone once its last example has been given another label.
        self.classes_ = every[np.isin(labels.checked("y", every).astype(str), list(known))]
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Returns the vectors that the answers are computed from, as `embed` does."""
        validation.check_is_fitted(self)
        return inference.embed(self.model_, self._checked(X, reset=False), **self._resources)

    def predict_proba(self, X: Any) -> np.ndarray:
        validation.check_is_fitted(self)
        answers = inference.predict(self.model_, self._checked(X, reset=False), **self._resources)
        order = [answers.classes.index(label) for label in labels.checked("y", self.classes_)]
        return answers.probabilities[:, order]

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def _resources(self) -> dict[str, Any]:
        return {"memory_gb": self.memory_gb, "cache": True if self.cache is None else self.cache}

    def _fit(self, X: Any, y: Any, groups: Any, arch: str | None) -> Self:
        inputs, y = self._checked(X, reset=True), _checked_labels(y)
        given = self.get_params(False) | {"arch": arch}
        settings = {name: value for name, value in given.items() if value is not None}
        settings["class_weight"] = self.class_weight
        if "random_state" in settings:
            settings["seed"] = _seed(settings.pop("random_state"))
        self.model_ = training.train(inputs, y, groups=groups, only_new=True, **settings)
        self.classes_ = np.unique(y)
        return self

    @_as_user_error()
    def _checked(self, X: Any, reset: bool) -> Any:
        """Applies scikit-learn's checks, which know nothing of texts and files."""
        if python_lists.is_listed(X):
            return X
        if arrays.column_names(X):  # The model finds its columns by name, in any order.
            return validation.validate_data(self, X, skip_check_array=True) if reset else X
        return validation.validate_data(self, X, reset=reset, accept_sparse="csr", allow_nd=True)


def _seed(random_state: Any) -> Any:
    if isinstance(random_state, np.random.RandomState):
        return random_state.randint(2**31)
    return random_state
