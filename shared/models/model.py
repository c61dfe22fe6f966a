"""`gp.Model`: a loss that the user wrote in NumPy."""

import inspect
from typing import Any

from gradparity.shared import trees
from gradparity.shared.arrays import finite_array
from gradparity.shared.errors import InputError
from gradparity.shared.text import listed
from gradparity.shared.types import Array, Function, Params, Tensors


class Model:
    """`loss(params, X, y)` gives one number, in plain NumPy. `gradient`, if any, takes the same arguments.

    `params` is the start: an array, or dicts, lists and tuples of them. The gradient is laid out like it.
    """

    def __init__(self, loss: Function, params: object, gradient: Function | None = None) -> None:
        if not callable(loss):
            raise InputError(f"loss must be a function of params, X and y; got a {type(loss).__name__}.")
        if gradient is not None and not callable(gradient):
            raise InputError(f"gradient must be a function of params, X and y; got a {type(gradient).__name__}.")
        trees.require_numeric("params", params)
        leaves = trees.leaves(params)
        self.paths = {_name(path): path for path in leaves}
        if len(self.paths) < len(leaves):
            raise InputError("Two of the parameters have names that read alike. Give each a plain name of its own.")
        self.start: Params = {name: finite_array(name, leaves[path], float) for name, path in self.paths.items()}
        for name, w in self.start.items():
            if w.size == 0:
                raise InputError(f"{name} is empty. Leave it out of params.")
        self.loss, self.gradient = loss, gradient
        self.params = trees.rebuilt(params, (w.copy()[()] for w in self.start.values()))

    @property
    def name(self) -> str:
        return str(getattr(self.loss, "__name__", type(self.loss).__name__))

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name} {w.shape}" for name, w in self.start.items())
        return f"<Model {self.name}: {shapes}>"

    def as_given(self, params: Tensors) -> Any:
        """Arrays by name, in containers like those of the start."""
        return trees.rebuilt(self.params, (params[name] for name in self.paths))

    def data_shapes(self, data: tuple[Array | None, ...]) -> dict[str, tuple[int, ...]]:
        """By the names that the user knows them by."""
        return {name: part.shape for name, part in zip("Xy", data, strict=False) if part is not None}

    def note_on(self, data: tuple[Array | None, ...], all_rows: int) -> str:
        """What a call that failed was given. The user's own calls may have had a DataFrame, or all the rows."""
        shapes = self.data_shapes(data)
        if not shapes:
            return ""
        given = listed([f"{name} of shape {shape}" for name, shape in shapes.items()])
        rows = next(iter(shapes.values()))[0]
        if rows == all_rows:
            return f"\nIts data are given as read-only NumPy arrays: {given}."
        cut = f"{rows:,} of the {all_rows:,} rows, cut along the first axis"
        return f"\nIt was given {cut}: {given}. No other array is cut."

    def for_the_checker(self, params: Params, data: tuple[Array | None, ...]) -> tuple[list[Any], dict[str, Any]]:
        """The arguments of `gp.check` that judge `gradient` on these rows."""
        keywords = {"wrt": first_argument(self.loss), "derivative": "gradient"}
        return [self.loss, self.gradient, self.as_given(params), *data], keywords


def first_argument(function: Function) -> str:
    """Its name, as `gp.check` knows it."""
    first = next(iter(inspect.signature(function).parameters.values()))
    return "arg0" if first.kind is first.VAR_POSITIONAL else first.name


def _name(path: trees.Path) -> str:
    """Such as W, layers[0].W, or params[1]."""
    spelled = "".join(f".{key}" if isinstance(key, str) else f"[{key}]" for key in path)
    return spelled[1:] if spelled.startswith(".") else f"params{spelled}"
