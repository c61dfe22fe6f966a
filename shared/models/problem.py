"""A model and its data, checked once so that no framework ever sees bad input."""

import copy
from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gradparity.shared import arrays
from gradparity.shared.errors import InputError, one_of, real_number
from gradparity.shared.models import MODELS
from gradparity.shared.types import Array, Params


class Problem:
    """Minimise the mean (or sum) of each row's loss at z = X @ W + b, plus l2 / 2 * sum(W**2).

    `model` is "linear", "logistic" or "softmax", and `kind` is the Model of that name.
    `X` and `y` are read-only. For a classifier, `y` holds positions in the sorted `classes`.
    """

    def __init__(
        self,
        model: str,
        X: ArrayLike,
        y: ArrayLike,
        l2: float = 0.0,
        reduction: str = "mean",
        intercept: bool = True,
    ) -> None:
        self.model = one_of("model", model, MODELS)
        self.kind = MODELS[model]
        self.l2 = real_number("l2", l2)
        self.reduction = one_of("reduction", reduction, ("mean", "sum"))
        if intercept not in (True, False):
            raise InputError(f"intercept must be True or False; got {intercept!r}.")
        self.intercept = bool(intercept)
        self.X = arrays.features(X)
        n, d = self.X.shape

        self.classes: Array | None = None
        if self.kind.classifies:
            self.classes, self.y = arrays.class_targets(y, n)
        else:
            self.y = arrays.real_targets(y, n)
        k = 0 if self.classes is None else len(self.classes)
        outputs = self.kind.outputs(self.y, k)
        # A framework holds about four (n, k) arrays at once on the way back.
        arrays.require_memory(f"{n:,} rows of {k:,} classes", 32 * (n + d) * k, "Is the target an ID?")

        self.shapes: dict[str, tuple[int, ...]] = {"W": (d, *outputs)}
        if intercept:
            self.shapes["b"] = outputs
        self.n_outputs: int = outputs[0] if outputs else 1
        self.X.flags.writeable = self.y.flags.writeable = False

    def __repr__(self) -> str:
        n, d = self.X.shape
        return f"<Problem {self.model}: {n} rows, {d} features, {self.n_outputs} outputs>"

    def take(self, rows: Array) -> Self:
        """The same model on some of the rows. It keeps every class, even one that those rows lack."""
        part = copy.copy(self)
        part.X, part.y = self.X[rows], self.y[rows]
        part.X.flags.writeable = part.y.flags.writeable = False
        return part

    def arrays(self, dtype: DTypeLike) -> tuple[Array, Array]:
        """`X` and `y` as a backend computes with them: in `dtype`, but for positions that index."""
        X = self.X if self.X.dtype == dtype else arrays.finite_array("X", self.X, dtype)
        return X, self.y if self.kind.indexes_by_y else arrays.finite_array("y", self.y, dtype)

    def row_weight(self, n: int) -> float:
        """What each row's loss counts for in a batch of `n` rows."""
        return 1 / n if self.reduction == "mean" else 1.0

    def checked_params(self, params: Mapping[str, ArrayLike] | None, dtype: DTypeLike = "float64") -> Params:
        """A copy of `params` in `dtype`, or zeros for None."""
        if params is None:
            return {name: np.zeros(shape, dtype) for name, shape in self.shapes.items()}
        if not isinstance(params, Mapping) or params.keys() != self.shapes.keys():
            got = f"keys {list(params)}" if isinstance(params, Mapping) else f"a {type(params).__name__}"
            raise InputError(f"params must be a dict with the keys and shapes {self.shapes}; got {got}.")
        checked = {name: arrays.finite_array(name, params[name], dtype) for name in self.shapes}
        for name, shape in self.shapes.items():
            if checked[name].shape != shape:
                raise InputError(f"{name} must have shape {shape}; got {checked[name].shape}.")
        return checked

    def checked_features(self, X: ArrayLike, dtype: DTypeLike = "float64") -> Array:
        """New rows for this model. With several features, a 1-D `X` is one row."""
        rows, d = arrays.features(X, dtype), self.X.shape[1]
        if np.ndim(X) == 1 and len(rows) == d:
            rows = rows.T
        if rows.shape[1] != d:
            raise InputError(f"The model has {d} features, but X has shape {np.shape(X)}.")
        return rows

    def decide(self, z: Array) -> Array:
        """What the model predicts from `z`: a value, or the likeliest class as `y` spelled it."""
        decided = self.kind.decide(z)
        return decided if self.classes is None else self.classes[decided]
