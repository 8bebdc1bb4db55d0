"""`train` and `predict` as a scikit-learn classifier."""

# ruff: noqa: N803  scikit-learn calls the inputs X.

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from abstraction_jax.api import inference, training
from abstraction_jax.data import arrays, examples, labels
from abstraction_jax.errors import UserError
from abstraction_jax.planning.options import STYLE

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import Tags, multiclass, validation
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


class BlockClassifier(ClassifierMixin, BaseEstimator, _Parameters):  # type: ignore[misc]
    """A block on `bases`, or without them a plain network.

    It takes the keywords of `train`, and `random_state` in place of `seed`. None stands for the
    default, but as `class_weight` it means no weights. X may be an array, a data frame, or a list
    of paths or PIL images. After `fit`, `model_` is the model, which `save` writes.

    >>> from sklearn.model_selection import cross_val_score
    >>> scores = cross_val_score(aj.BlockClassifier(bases=model), x, y, cv=2)
    >>> bool(scores.mean() > 0.9)
    True
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        with _as_user_error():
            inputs = self._checked(X, reset=True)
            if y is None:
                raise ValueError(
                    "This estimator requires y to be passed, but the target y is None."
                )
            y = validation.column_or_1d(y, warn=True)
            validation.assert_all_finite(y, input_name="y")
            multiclass.check_classification_targets(y)
        settings = {
            name: value for name, value in self.get_params(False).items() if value is not None
        }
        settings["class_weight"] = self.class_weight
        if "random_state" in settings:
            settings["seed"] = _seed(settings.pop("random_state"))
        self.model_ = training.train(inputs, y, groups=groups, only_new=True, **settings)
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        validation.check_is_fitted(self)
        with _as_user_error():
            inputs = self._checked(X, reset=False)
        answers = inference.predict(
            self.model_,
            inputs,
            memory_gb=self.memory_gb,
            cache=True if self.cache is None else self.cache,
        )
        order = [answers.classes.index(label) for label in labels.checked("y", self.classes_)]
        return answers.probabilities[:, order]

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags

    def _checked(self, X: Any, reset: bool) -> Any:
        """Applies scikit-learn's checks, which know nothing of pictures."""
        if examples.has_pictures(X):
            return X
        if arrays.column_names(X):  # The model finds its columns by name, in any order.
            return validation.validate_data(self, X, skip_check_array=True) if reset else X
        return validation.validate_data(self, X, reset=reset, accept_sparse="csr", allow_nd=True)


def _seed(random_state: Any) -> Any:
    if isinstance(random_state, np.random.RandomState):
        return random_state.randint(2**31)
    return random_state


@contextlib.contextmanager
def _as_user_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UserError(str(error)) from error
