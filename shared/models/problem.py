"""A model and its data, checked once so that no framework ever sees bad input."""

import copy
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gradparity.shared import arrays
from gradparity.shared.errors import InputError, one_of, real_number, whole_number
from gradparity.shared.models import BUILT_IN, MODELS, NETWORK
from gradparity.shared.models.model import Model
from gradparity.shared.types import Array, Function, Params, Tensor, Tensors

HIDDEN = (32,)
MOST_LAYERS = 100


class Activation(NamedTuple):
    apply: Function
    gain: float  # starting weights of this variance, over the layer's inputs, keep its outputs their size


ACTIVATIONS = {"tanh": Activation(np.tanh, 1.0), "relu": Activation(lambda a: np.maximum(a, 0), 2.0)}


class Problem:
    """Minimise the mean (or sum) of each row's loss at its z, plus l2 / 2 times the sum of the squared weights.

    For "linear", "logistic" and "softmax", z = X @ W + b. An "mlp" first passes X through `hidden` layers, and
    ends in one of those three, its `output`. `kind` is the Head of that name.
    `X` and `y` are read-only. For a classifier, `y` holds positions in the sorted `classes`.

    `model` may also be a `gp.Model`: see users_problem.py.
    """

    # If the features have been standardised, the data's own are X * scales + means.
    means: Array | None = None
    scales: Array | None = None

    def __new__(cls, model: object = None, *args: object, **kwargs: object) -> Self:
        from gradparity.shared.models.users_problem import UsersProblem  # a subclass, which imports this file

        return cast(Self, super().__new__(UsersProblem if isinstance(model, Model) else cls))

    def __init__(
        self,
        model: str | Model,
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
        if callable(model):
            raise InputError("A loss of your own goes in a model: gp.Problem(gp.Model(loss, params), X, y).")
        self.model = one_of("model", model, BUILT_IN)
        if y is None:
            raise InputError(f"The {self.model} model needs targets, y.")
        self.hidden: tuple[int, ...] = ()
        if self.model == NETWORK:
            self.hidden = widths(HIDDEN if hidden is None else hidden)
            self.output = arrays.suited_model(y) if output is None else one_of("output", output, MODELS)
        elif hidden is None and activation is None and output is None:
            self.output = self.model
        else:
            raise InputError(f"hidden, activation and output are for the {NETWORK} model, and not for {self.model}.")
        self.kind = MODELS[self.output]
        self.activation = one_of("activation", "tanh" if activation is None else activation, ACTIVATIONS)
        self.is_convex = not self.hidden
        self.is_quadratic = self.is_convex and self.kind.is_quadratic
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
        self._lay_out(d, outputs)
        units = sum(self.hidden)
        arrays.require_memory(f"{n:,} rows through {units:,} hidden units", 32 * (n * units + self.size), "Use fewer.")
        self.n_outputs: int = outputs[0] if outputs else 1
        self.X.flags.writeable = self.y.flags.writeable = False

    def _lay_out(self, d: int, outputs: tuple[int, ...]) -> None:
        """W and b, or in a network W1, b1, W2, b2 and so on."""
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.weights: list[str] = []  # the names of the parameters that are penalised
        self._layers: list[dict[str, str]] = []
        sizes = [(d,), *((width,) for width in self.hidden), outputs]
        for number, (before, after) in enumerate(itertools.pairwise(sizes), 1):
            suffix = number if self.hidden else ""
            layer = {"W": f"W{suffix}"}
            self.shapes[layer["W"]] = (*before, *after)
            if self.intercept:
                layer["b"] = f"b{suffix}"
                self.shapes[layer["b"]] = after
            self.weights.append(layer["W"])
            self._layers.append(layer)

    def __repr__(self) -> str:
        n, d = self.X.shape
        hidden = f", hidden {self.hidden}" if self.hidden else ""
        return f"<Problem {self.model}: {n} rows, {d} features{hidden}, {self.n_outputs} outputs>"

    @property
    def size(self) -> int:
        """How many numbers the parameters hold."""
        return sum(math.prod(shape) for shape in self.shapes.values())

    def layers(self, params: Tensors) -> list[Tensors]:
        """Each layer's parameters, under the names W and b."""
        return [{part: params[name] for part, name in layer.items()} for layer in self._layers]

    def vector(self, params: Params) -> Array:
        """The parameters, or their gradients, end to end."""
        return np.concatenate([np.ravel(params[name]) for name in self.shapes])

    def from_vector(self, vector: Array) -> Params:
        ends = np.cumsum([math.prod(shape) for shape in self.shapes.values()])
        parts = zip(self.shapes.items(), np.split(vector, ends[:-1]), strict=True)
        return {name: part.reshape(shape) for (name, shape), part in parts}

    def start(self, seed: int) -> Params:
        """Zeros. But hidden units that start alike would stay alike, so a network's weights are random."""
        params = {name: np.zeros(shape) for name, shape in self.shapes.items()}
        if self.hidden:
            rng = np.random.default_rng([whole_number("seed", seed), 1])
            for name in self.weights:
                gain = 1.0 if name == self.weights[-1] else ACTIVATIONS[self.activation].gain
                params[name] = rng.normal(0, np.sqrt(gain / len(params[name])), self.shapes[name])
        return params

    def ordinary_loss(self) -> float:
        """About the loss of a model that has learnt nothing."""
        total = np.square(self.y, dtype=float).sum() if self.classes is None else len(self.y)
        return float(total * self.row_weight(len(self.y)))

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

    def data(self, X: Tensor, y: Tensor) -> tuple[Tensor, ...]:
        """What follows the parameters in a call of the objective."""
        return X, y

    def row_weight(self, n: int) -> float:
        """What each row's loss counts for in a batch of `n` rows."""
        return 1 / n if self.reduction == "mean" else 1.0

    def as_given(self, params: Params) -> Any:
        """Arrays by name, in the containers that the user's code works with."""
        return params

    def by_name(self, params: Any) -> Any:
        """The reverse of `as_given`."""
        return params

    def checked_params(self, params: object, dtype: DTypeLike = "float64", seed: int = 0) -> Params:
        """A copy of `params` in `dtype`, by name. None is the start."""
        params = self.start(seed) if params is None else self.by_name(params)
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

    def in_data_units(self, params: Params) -> Params:
        """The parameters that give the same z from the features as they were before they were standardised."""
        if self.means is None or self.scales is None:
            return params
        W, b = self.weights[0], self._layers[0].get("b", self.weights[0].replace("W", "b"))
        unscaled = (params[W].T / self.scales).T
        # Centring acts as an intercept, even in a model that has none.
        return params | {W: unscaled, b: params.get(b, 0.0) - self.means @ unscaled}

    def decide(self, z: Array) -> Array:
        """What the model predicts from `z`: a value, or the likeliest class as `y` spelled it."""
        decided = self.kind.decide(z)
        return decided if self.classes is None else self.classes[decided]


def widths(hidden: int | Sequence[int]) -> tuple[int, ...]:
    given = list(hidden) if isinstance(hidden, list | tuple | np.ndarray) else [hidden]
    if not 1 <= len(given) <= MOST_LAYERS:
        raise InputError(f"hidden must have from 1 to {MOST_LAYERS} widths, such as (32, 16); got {len(given)}.")
    return tuple(whole_number("Each width in hidden", width, 1) for width in given)
