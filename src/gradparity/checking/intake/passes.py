"""The user's loss and gradient as a forward and a backward pass, whatever form they came in."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gradparity.checking.intake import calls, matching, names, places
from gradparity.checking.intake.layout import is_array, to_numpy
from gradparity.checking.intake.state import Snapshot
from gradparity.shared.errors import InputError

METHOD_PAIRS = (("forward", "backward"), ("loss", "gradient"), ("loss", "grad"), ("cost", "gradient"), ("loss", None))


def functions_of(loss: Any, grad: Any) -> tuple[Any, list[Any]]:
    """The loss and the gradient functions. An object that has both as methods may stand for them."""
    if grad is None or grad is loss:
        grad = None
        for forward, backward in METHOD_PAIRS:
            if all(callable(getattr(loss, name, None)) for name in (forward, backward) if name):
                loss, grad = getattr(loss, forward), backward and getattr(loss, backward)
                break
    gradients = (
        []
        if grad is None
        else list(grad.values())
        if isinstance(grad, dict)
        else list(grad)
        if isinstance(grad, list | tuple)
        else [grad]
    )
    if not callable(loss):
        raise InputError(
            f"The loss must be a function, or an object with forward and backward; got a {type(loss).__name__}."
        )
    if not all(map(callable, gradients)) or (grad is not None and not gradients):
        raise InputError(
            "The second argument must be the gradient function, a list of them, or None if the loss returns both; "
            f"got a {type(grad).__name__}. A gradient's value at one point is not enough: it is checked at several."
        )
    return loss, gradients


class Code:
    def __init__(
        self, loss: Any, grad: Any, args: Sequence[Any], kwargs: Mapping[str, Any], wrt: Sequence[str],
        snapshot: Snapshot, seed: int, gradient_first: bool = False,
    ) -> None:  # fmt: skip
        self.functions = (loss, grad, {f"argument {i + 1}": arg for i, arg in enumerate(args)}, dict(kwargs))
        loss, gradients = functions_of(loss, grad)
        self.snapshot, self.seed = snapshot, seed
        self.loss, self.values = calls.bind_loss(loss, args, kwargs)
        self.owner = places.owner_of(loss, *gradients)
        result = self.first("The loss", lambda: self.loss(self.values))
        self.stored_output = self._stored_output() if result is None else None
        labels = names.returned(loss)
        found = (
            matching.pieces(result, labels)
            if isinstance(result, tuple | dict) or (isinstance(result, list) and not gradients)
            else []
        )
        self.order_in_doubt = False
        self.key = self._loss_key(found, gradients, gradient_first) if found else None
        # forward may return (h, c, cache) for backward(dh, dc, cache). Its outputs are then joined into one.
        ups = sum(
            bool(names.UPSTREAM.match(p.name)) and p.name not in self.values
            for g in gradients[:1]
            for p in calls.parameters(g)
        )
        self.shapes = [np.shape(p.value) for p in found[:ups]] if 1 < ups <= len(found) and self.key == 0 else []
        output = self.output(result)
        if not is_array(output) and matching.as_array(output) is None:
            raise InputError(
                f"{calls.title(loss)} must return a real number or an array; it returned {type(output).__name__}."
            )
        self.sample = np.array(to_numpy(output))
        self.leaves_state = snapshot.restore()
        is_layer = self.sample.size != 1
        self.gradients = [
            calls.bind_gradient(
                g, self.loss, self.values, wrt, is_layer, len(found) > max(1, len(self.shapes)), len(self.shapes)
            )
            for g in gradients
        ]
        unused = (
            self.values.keys()
            - {"upstream", *names.RATES}
            - {n for call in (self.loss, *self.gradients) for n in call.sources}
        )
        if unused:
            raise InputError(f"Neither the loss nor the gradient takes {', '.join(sorted(unused))}.")
        self.takes_upstream = any(calls.UPSTREAM in call.sources for call in self.gradients)
        self.upstream: Any = self._upstream() if is_layer or "upstream" in self.values else None
        if len(gradients) > 1:
            self.labels = list(map(str, grad)) if isinstance(grad, dict) else list(map(calls.title, gradients))
        elif gradients:
            self.labels = names.returned(gradients[0])
        else:
            self.labels = [piece.label for piece in found if piece.key != self.key]

    def first(self, what: str, run: Callable[[], Any]) -> Any:
        """A call at the user's own point, where an exception is theirs to see."""
        try:
            return run()
        except InputError:
            raise
        except Exception as error:
            raise calls.users_error(what, error) from None

    def _stored_output(self) -> str:
        for name in ("output", "out", "loss", "y", "a"):
            if is_array(getattr(self.owner, name, None)):
                return name
        raise InputError(f"{calls.title(self.loss.function)} returns None. It must return the loss.")

    def _loss_key(self, found: list[matching.Piece], gradients: list[Any], gradient_first: bool) -> Any:
        """Which of the things returned is the loss, or a layer's output."""
        scalars = [piece for piece in found if is_array(piece.value) and np.size(to_numpy(piece.value)) == 1]
        named = [
            piece
            for piece in scalars
            if names.LOSS.match(piece.label) and not piece.label.lower().startswith(("d_", "grad"))
        ]
        is_layer = any(names.CACHE.match(p.name) for g in gradients for p in calls.parameters(g)) and is_array(
            found[0].value
        )
        if named or is_layer or not scalars:
            return (named or found)[0].key
        self.order_in_doubt = not gradients and scalars[0] is found[0] and scalars[-1] is found[-1]
        return scalars[-1 if gradient_first else 0].key

    def _upstream(self) -> Any:
        """An array output is reduced to one number by sum(output * upstream)."""
        if "upstream" in self.values:
            upstream = matching.as_array(self.values["upstream"])
            if upstream is None or upstream.shape != self.sample.shape:
                raise InputError(f"The upstream gradient must be shaped like the output, {self.sample.shape}.")
            return upstream.astype(float)
        return self.random_upstream() if self.takes_upstream else np.ones(self.sample.shape)

    def random_upstream(self) -> Any:
        drawn = np.random.default_rng([self.seed, 1]).standard_normal(self.sample.shape)
        return drawn.astype(np.float32) if self.sample.dtype == np.float32 else drawn

    def output(self, result: Any, owner: Any = None) -> Any:
        if self.stored_output:
            return getattr(self.owner if owner is None else owner, self.stored_output)
        if self.shapes:
            return np.concatenate([np.ravel(part) for part in result[: len(self.shapes)]])
        return result if self.key is None else result[self.key]

    def scalar(self, result: Any, owner: Any = None) -> Any:
        output = self.output(result, owner)
        if self.upstream is None:
            return output
        return np.sum(np.multiply(output if isinstance(output, np.ndarray) else to_numpy(output), self.upstream))

    def _rest(self, result: Any) -> Any:
        """What was returned beside the loss."""
        if isinstance(result, dict):
            rest: Any = {key: value for key, value in result.items() if key != self.key}
            return next(iter(rest.values())) if len(rest) == 1 else rest
        rest = (
            ()
            if self.key is None
            else tuple(value for i, value in enumerate(result) if i != self.key and i >= len(self.shapes))
        )
        return rest[0] if len(rest) == 1 else rest or None

    def backward(self, renew: Callable[[], None], between: Callable[[], None] = lambda: None) -> Any:
        """Whatever the gradient code returns. `renew` gives fresh parameters, in case a function overwrote them."""
        renew()
        if not self.gradients:
            return self._rest(self.loss(self.values))
        extra: dict[str, Any] = {}
        roles = {name for call in self.gradients for name in call.sources}
        if self.leaves_state or roles & {calls.CACHE, calls.OUTPUT}:  # the backward pass may read what the forward left
            result = self.loss(self.values)
            extra = {calls.CACHE: self._rest(result), calls.OUTPUT: self.output(result)}
            renew()
        between()
        extra[calls.UPSTREAM] = 1.0 if self.upstream is None else self.upstream.copy()
        ends = np.cumsum([int(np.prod(shape)) for shape in self.shapes])
        for i, shape in enumerate(self.shapes):
            extra[f"{calls.UPSTREAM}{i or ''}"] = np.split(self.upstream, ends)[i].reshape(shape).copy()
        results = [self.gradients[0](self.values | extra)]
        for call in self.gradients[1:]:
            results[-1] = copy.deepcopy(results[-1])  # the next function may reuse its buffer
            renew()
            results.append(call(self.values | extra))
        return tuple(results) if len(results) > 1 else results[0]
