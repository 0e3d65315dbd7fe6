"""`cluster` as a scikit-learn estimator. Nothing else imports scikit-learn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from inspect import Parameter, signature
from numbers import Integral
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamclust.api.frames import cluster
from streamclust.api.keywords import as_keyword
from streamclust.options import FrameOptions
from streamclust.scoring.scorer import NO_CLUSTER
from streamclust.source.frame import from_numpy
from streamclust.util.errors import suggestion

try:
    from sklearn.base import BaseEstimator, ClusterMixin
    from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "StreamClust needs scikit-learn. Install streamclust's [sklearn] extra."
    ) from error

# Those of `cluster`, but for two that have scikit-learn's names, and `edges`, which `bins` sets.
_OPTIONS = {
    each.name: each
    for each in fields(FrameOptions)
    if each.name not in ("clusters", "seed", "edges")
}


Init = TypeVar("Init", bound=Callable[..., None])


def _with_options(init: Init) -> Init:
    """Spell `**options` out in the signature, where scikit-learn looks for the parameters."""
    own = signature(init)
    named = [each for each in own.parameters.values() if each.kind is not Parameter.VAR_KEYWORD]
    keywords = map(as_keyword, _OPTIONS.values())
    vars(init)["__signature__"] = own.replace(parameters=[*named, *keywords])
    return init


class StreamClust(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Clusters a table of categories and numbers, a matrix, or baskets.

    `n_clusters` is `-k` and `random_state` is `--seed`. The other parameters are the options of
    `streamclust.cluster`, and None stands for an option's default.

    After `fit`, `labels_` numbers the clusters from 0, largest first, and is -1 for a row without
    items. `clustering_` is what `streamclust.cluster` returns, whose ids are the labels plus 1.
    """

    @_with_options
    def __init__(
        self,
        n_clusters: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        **options: Any,
    ) -> None:
        if unknown := sorted(options.keys() - _OPTIONS.keys()):
            hint = suggestion(unknown[0], ["n_clusters", "random_state", *_OPTIONS])
            raise TypeError(f"StreamClust has no parameter {unknown[0]!r}. {hint}")
        self.n_clusters = n_clusters
        self.random_state = random_state
        for name in _OPTIONS:
            setattr(self, name, options.get(name))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`sample_weight` says how many rows each row stands for."""
        options = self.get_params()
        clusters = options.pop("n_clusters")
        seed = options.pop("random_state")
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        self._baskets = _are_baskets(X)
        rows = self._validated(X, reset=True)
        self._names = _column_names(rows)
        if sample_weight is not None:
            options["sample_weight"] = _checked_weights(sample_weight, rows)
        self.clustering_ = cluster(rows, clusters=clusters, seed=seed, **options)
        self.labels_ = _from_zero(self.clustering_.labels)
        self.n_clusters_ = self.clustering_.summary.clusters
        return self

    def predict(self, X: Any) -> NDArray[np.int32]:
        """Each row's label; -1 for a row made only of unseen values."""
        rows = self._checked(X)
        return _from_zero(self.clustering_.predict(rows))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """By row and label."""
        rows = self._checked(X)
        return self.clustering_.scorer.predict_proba(rows)

    def score_samples(self, X: Any) -> NDArray[np.float64]:
        """1 − `outlier`: the lower, the odder, as for scikit-learn's outlier detectors."""
        rows = self._checked(X)
        return np.asarray(1 - self.clustering_.scorer.score(rows)["outlier"].to_numpy())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.sparse = inputs.string = inputs.categorical = True
        return tags

    def _checked(self, X: Any) -> Any:
        """New rows. Where either side lacks names, columns are matched by their place."""
        check_is_fitted(self)
        rows = self._validated(X, reset=False)
        names = _column_names(rows)
        if self._names is None or names in (None, self._names):
            return rows
        return _renamed(rows, self._names)

    def _validated(self, X: Any, reset: bool) -> Any:
        """With scikit-learn's checks, which know no dicts or baskets. Frames keep their types."""
        is_list = isinstance(X, list) and len(X) > 0
        if isinstance(X[0] if is_list else X, Mapping) or (is_list and self._baskets):
            return X
        is_frame = hasattr(X, "columns")
        if isinstance(X, list):  # so that the numbers beside text stay numbers
            X = np.array(X, object)
        checks = {"dtype": None, "accept_sparse": True, "ensure_all_finite": False}
        return validate_data(self, X, reset=reset, skip_check_array=is_frame, **checks)


def _checked_weights(sample_weight: Any, rows: Any) -> NDArray[np.float64]:
    """With the errors that scikit-learn expects."""
    weights: NDArray[np.float64] = column_or_1d(sample_weight, dtype=np.float64)
    if not isinstance(rows, Mapping):
        check_consistent_length(rows, weights)
    if not weights.any():
        raise ValueError("Every sample weight is zero. At least one must be above that.")
    return weights


def _are_baskets(rows: Any) -> bool:
    """Lists of one length are the rows of a table."""
    if not isinstance(rows, list):
        return False
    shapes = {len(row) if isinstance(row, Sequence | np.ndarray) else type(row) for row in rows}
    return len(shapes) > 1 or not shapes.isdisjoint({set, frozenset})


def _column_names(rows: Any) -> list[str] | None:
    """As `cluster` names them; None for dicts and baskets."""
    if hasattr(rows, "columns"):
        return list(map(str, getattr(rows, "column_names", rows.columns)))
    if hasattr(rows, "shape"):
        return list(map(str, range(rows.shape[1])))
    return None


def _renamed(rows: Any, names: list[str]) -> Any:
    if isinstance(rows, np.ndarray):
        return from_numpy(rows).rename_columns(names)
    if hasattr(rows, "set_axis"):  # pandas
        return rows.set_axis(names, axis=1)
    if hasattr(rows, "rename_columns"):  # Arrow
        return rows.rename_columns(names)
    if hasattr(rows, "rename"):  # Polars
        return rows.rename(dict(zip(rows.columns, names, strict=True)))
    return rows  # a sparse matrix


def _from_zero(ids: NDArray[np.int32]) -> NDArray[np.int32]:
    """A first fit numbers its clusters from 1, without gaps."""
    return np.where(ids == NO_CLUSTER, ids, ids - 1)
