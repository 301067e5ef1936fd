"""Check the estimator's parameters and sample weights. scikit-learn's own tools for this are private."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from egeria_al.core.tiles import Array
from egeria_al.ensemble.pruners import PRUNERS

SEEDS = 2**32


class ParameterError(ValueError, TypeError):
    """An invalid parameter. It is both a `ValueError` and a `TypeError`, like the error that scikit-learn raises."""


def check_parameters(ensemble: Any) -> None:
    """Raise `ParameterError` if a constructor parameter of a `CompactEnsembleClassifier` is invalid."""
    rules = {
        "estimator": (_is_estimator, "an object with fit and predict, or None"),
        "n_estimators": (_is_count, "an int of 1 or more"),
        "pruner": (_is_pruner, f"one of {', '.join(map(repr, PRUNERS))}, a callable, or None"),
        "max_members": (_is_budget, "an int of 1 or more, or None"),
        "bootstrap": (_is_boolean, "True or False"),
        "random_state": (_is_seed, f"an int from 0 to {SEEDS - 1}, a RandomState, or None"),
    }
    for name, (is_valid, wanted) in rules.items():
        value = getattr(ensemble, name)
        if not is_valid(value):
            raise ParameterError(
                f"The {name!r} parameter of {type(ensemble).__name__} must be {wanted}. Got {value!r} instead."
            )


def _is_estimator(value: Any) -> bool:
    """Tell whether a value is None, or has the methods `fit` and `predict`."""
    return value is None or all(callable(getattr(value, method, None)) for method in ("fit", "predict"))


def _is_count(value: Any) -> bool:
    """Tell whether a value is an integer of 1 or more."""
    return isinstance(value, Integral) and int(value) >= 1


def _is_pruner(value: Any) -> bool:
    """Tell whether a value is None, a callable, or the name of a pruner."""
    return value is None or callable(value) or (isinstance(value, str) and value in PRUNERS)


def _is_budget(value: Any) -> bool:
    """Tell whether a value is None, or an integer of 1 or more."""
    return value is None or _is_count(value)


def _is_boolean(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_seed(value: Any) -> bool:
    """Tell whether a value can be used as `random_state`."""
    if isinstance(value, Integral):
        return 0 <= int(value) < SEEDS
    return value is None or isinstance(value, np.random.RandomState)


def checked_weights(weight: ArrayLike, rows: int) -> Array:
    """Check sample weights, and return one for each row. A single number is used for every row."""
    given: Any = weight
    if isinstance(given, Real):
        given = np.full(rows, given)
    weights = check_array(
        given, ensure_2d=False, dtype=np.float64, order="C", ensure_non_negative=True, input_name="sample_weight"
    )
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}. Give one weight for each of the {rows} rows.")
    if not weights.any():
        raise ValueError("Sample weights must not all be zero.")
    return np.asarray(weights)
