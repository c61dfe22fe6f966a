"""What `gp.Problem(gp.Model(...), X, y)` makes: the user's own loss, and its data."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gradparity.shared import arrays, trees
from gradparity.shared.errors import InputError
from gradparity.shared.failures import shown_to_user
from gradparity.shared.models.model import Model
from gradparity.shared.models.problem import Problem
from gradparity.shared.types import Array, Function, Params, Tensor, Tensors

CUSTOM = "custom"  # in place of a built-in model's name


class UsersProblem(Problem):
    """It has no Head, so nothing predicts. `X` and `y` keep their shapes; with no `y`, `y` has no columns."""

    def __init__(
        self,
        model: Model,
        X: ArrayLike,
        y: ArrayLike | None = None,
        l2: float = 0.0,
        reduction: str = "mean",
        intercept: bool = True,
        *,
        hidden: int | Sequence[int] | None = None,
        activation: str | None = None,
        output: str | None = None,
    ) -> None:
        if l2 or reduction != "mean" or intercept is not True or (hidden, activation, output) != (None, None, None):
            raise InputError("A gp.Model takes only X and y. Write any penalty, sum or intercept into its loss.")
        self.model, self.own = CUSTOM, model
        self.l2, self.reduction, self.intercept = 0.0, reduction, intercept
        self.classes, self.hidden, self.n_outputs = None, (), 1
        self.is_convex = self.is_quadratic = False
        self.shapes = {name: w.shape for name, w in model.start.items()}
        self.X = arrays.rows_of_numbers("X", X)
        self.has_y = y is not None
        self.y = np.empty((len(self.X), 0)) if y is None else arrays.rows_of_numbers("y", y)
        if len(self.y) != len(self.X):
            raise InputError(f"X has {len(self.X)} rows but y has {len(self.y)}: their lengths must match.")
        self.X.flags.writeable = self.y.flags.writeable = False
        self._takes_y = self.has_y or _needs_three(model)
        self._all_rows = len(self.X)  # a part that is taken keeps this
        self._try_the_start()

    def _try_the_start(self) -> None:
        with np.errstate(all="ignore"):
            first = self.loss(self.own.start, self.X, self.y)
            if not np.isfinite(first):
                raise InputError(f"The loss is {first} at the start. Start inside its domain.")
            # Weights of zero hide a random mask on the features, so a point beside the start is tried too.
            beside = self._beside_the_start()
            if beside is not None:
                self.require_no_chance(beside, self.X, self.y)
            self.require_no_chance(self.own.start, self.X, self.y)

    def _beside_the_start(self) -> Params | None:
        """Another point of the loss's domain, if one is found."""
        rng = np.random.default_rng(0)
        for size in (0.1, 0.001):
            point = {name: w + size * rng.standard_normal(w.shape) for name, w in self.own.start.items()}
            with suppress(InputError):
                if np.isfinite(self.loss(point, self.X, self.y)):
                    return point
        return None

    def require_no_chance(self, params: Params, X: Array, y: Array) -> None:
        first, second = (self.loss(params, X, y) for _ in range(2))
        if not np.isclose(first, second, rtol=1e-6, atol=0, equal_nan=True):
            raise InputError("The loss is random, so no two backends could agree. Seed it inside the function.")

    def __repr__(self) -> str:
        return f"<Problem {self.own.name}: {len(self.X)} rows, {self.size} parameters>"

    def start(self, seed: int) -> Params:
        return self.own.start

    def ordinary_loss(self) -> float:
        return 1.0

    def arrays(self, dtype: DTypeLike) -> tuple[Array, Array]:
        def narrowed(name: str, array: Array) -> Array:
            if array.dtype.kind != "f" or array.dtype == dtype:
                return array
            array = arrays.finite_array(name, array, dtype)
            array.flags.writeable = False
            return array

        return narrowed("X", self.X), narrowed("y", self.y)

    def as_given(self, params: Tensors) -> Any:
        return self.own.as_given(params)

    def by_name(self, params: Any) -> Any:
        if isinstance(params, Mapping) and params.keys() == self.shapes.keys():
            return params
        paths = self.own.paths
        try:
            if () in paths.values() or len(trees.leaves(params)) <= len(paths):  # else some would be passed over
                return {name: trees.at(params, path) for name, path in paths.items()}
        except (LookupError, AttributeError, TypeError):
            pass
        got = f"keys {list(params)}" if isinstance(params, Mapping) else f"a {type(params).__name__}"
        raise InputError(f"Expected values laid out like the model's params, {self.shapes}; got {got}.")

    def checked_features(self, X: ArrayLike, dtype: DTypeLike = "float64") -> Array:
        raise InputError("A gp.Model has only a loss, so it cannot predict. Call your own code on run.params.")

    def in_data_units(self, params: Params) -> Params:
        return params  # only its author knows how they meet the features

    def data(self, X: Tensor, y: Tensor) -> tuple[Tensor, ...]:
        if not self._takes_y:
            return (X,)
        return X, y if self.has_y else None

    def loss(self, params: Params, X: Array, y: Array) -> float:
        value = self._called("The loss", self.own.loss, params, X, y)
        number = None if isinstance(value, tuple | list) else trees.as_array(value)
        if number is None or number.size != 1:
            got = f"a {type(value).__name__}" if number is None else f"shape {number.shape}"
            raise InputError(f"The loss must give one real number; got {got}.")
        return float(number.item())

    def hand_gradient(self, params: Params, X: Array, y: Array) -> Params:
        gradient = self.own.gradient
        assert gradient is not None
        given = self.by_name(self._called("The gradient", gradient, params, X, y))
        grads = {}
        for name, w in params.items():
            g = trees.as_array(given[name])
            if g is None or not trees.same_shape(g.shape, w.shape):
                got = f"a {type(given[name]).__name__}" if g is None else f"shape {g.shape}"
                raise InputError(f"The gradient for {name} must have shape {w.shape}; got {got}.")
            grads[name] = g.reshape(w.shape).astype(w.dtype)
        return grads

    def _called(self, what: str, function: Function, params: Params, X: Array, y: Array) -> Any:
        data = self.data(X, y)
        try:
            return shown_to_user(what, lambda: function(self._copied(params), *data))
        except InputError as error:
            raise type(error)(f"{error}{self.own.note_on(data, self._all_rows)}") from None

    def _copied(self, params: Params) -> Any:
        """The user's code may write to its arguments."""
        return self.as_given({name: np.array(w)[()] for name, w in params.items()})


def _needs_three(model: Model) -> bool:
    try:
        inspect.signature(model.loss).bind(None, None)
    except TypeError:
        return True
    return False
