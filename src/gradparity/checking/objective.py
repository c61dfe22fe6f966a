"""A claim's function as one number of one flat vector: `loss(x)`.

An array of outputs becomes a number by `sum(weights * outputs)`. With random weights, a mistake in any output shows.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from gradparity.checking import charts
from gradparity.checking.oracles.differences import EPS
from gradparity.shared import trees
from gradparity.shared.autodiff.program import Program
from gradparity.shared.errors import InputError, one_of
from gradparity.shared.failures import shown_to_user
from gradparity.shared.tracing.tape import UntraceableError
from gradparity.shared.tracing.trace import trace
from gradparity.shared.types import Array, Function, Tensor
from gradparity.usercode.claim import ELEMENTWISE, GRADIENT, STEP, VJP, Claim
from gradparity.usercode.layout import Block, Layout
from gradparity.usercode.running import Dtypes, Runner
from gradparity.usercode.sandbox import Sandbox

DIRECTIONS = 16  # in one array, for a product with a vector
SLIPS = (NameError, AttributeError, ImportError)  # these say that the code is broken, and not that a point is outside


class Objective:
    def __init__(self, claim: Claim, sandbox: Sandbox, seed: int = 0) -> None:
        self.claim, self.sandbox, self.seed = claim, sandbox, seed
        self.runner = Runner(claim, sandbox)
        self.layout = self.runner.layout
        outputs_at_start = partial(self.runner.outputs, self.layout.x, self.runner.floats, Layout)
        self.outputs = shown_to_user("The loss", outputs_at_start)
        self.eps = max(epsilon(block.dtype) for block in (*self.outputs.blocks, *self.layout.blocks))
        self.sentinel: float | None = None  # what the function returns outside its domain
        self.fence: Callable[[Array], bool] = lambda x: True  # where points of ours may go
        self.crash: BaseException | None = None
        self._lay_out(np.random.default_rng([seed, 2]))
        self.weights = self._weights(np.random.default_rng([seed, 1]))
        # The truth is worked out in float64, even for float32 parameters, if the function accepts that.
        self._wide = [np.dtype(float)] * len(self.runner.floats)
        if self._wide != self.runner.floats and np.isnan(self._number(self.x)):
            self._wide = self.runner.floats
        self.value = self._number(self.x)
        nearby = self.settle(self.x + 0.01 * (np.abs(self.x) + 1) * np.cos(np.arange(len(self.x))))
        # `lambda W: net.loss(X)` ignores its argument, and reads the array itself.
        if self._number(nearby) == self.value:
            self.runner.in_place |= {block.name for block in self.layout.blocks}
        if claim.kind.order == 1 and claim.kind.has_rows:
            self._balance(nearby)

    def _lay_out(self, rng: np.random.Generator) -> None:
        """A chart for each array, and the blocks and the start of the checker's own coordinates."""
        domains: dict[str, object] = {}
        for name, domain in self.claim.domain.items():
            groups = {block.name: [block] for block in self.layout.blocks} | self.layout.blocks_of
            domains |= {block.name: domain for block in groups[one_of("parameter in domain:", name, groups)]}
        self.charts: list[charts.Chart] = []
        self.all_blocks: list[Block] = []
        starts, end = [], 0
        most = max(2, min(DIRECTIONS, 4 * DIRECTIONS // len(self.layout.blocks)))
        for block in self.layout.blocks:
            start = block.of(self.layout.x)
            chart = charts.chart_for(domains[block.name], block, start) if block.name in domains else charts.Chart()
            if self.claim.kind.is_product and block.size > most:
                chart, start = charts.Subspace(chart, start, most, rng), np.zeros(most)
            self.charts.append(chart)
            self.all_blocks.append(replace(block, shape=start.shape, span=slice(end, end + start.size)))
            starts.append(start.ravel())
            end += start.size
        self.is_flat = all(chart.is_flat for chart in self.charts)
        self.x: Array = self.layout.x if self.is_flat else np.concatenate(starts)
        self.blocks = [block for block in self.all_blocks if block.size]  # an empty array has no gradient to get wrong

    def _weights(self, rng: np.random.Generator) -> Array | None:
        kind, count = self.claim.kind, len(self.outputs.x)
        if "upstream" in self.claim.values and kind in (VJP, GRADIENT):
            given = Layout({"upstream": self.claim.values["upstream"]})
            shapes = [block.shape for block in self.outputs.blocks]
            if [block.shape for block in given.blocks] != shapes:
                wanted = ", ".join(map(str, shapes))
                raise InputError(f"The upstream gradient must be shaped like the output, {wanted}.")
            return given.x
        if kind in (GRADIENT, STEP) or kind.order == 2:
            return None
        # None is near 0 or, so that a forgotten upstream shows even for a single output, near 1.
        signs = np.ones(count) if kind is ELEMENTWISE else rng.choice([-1.0, 1.0], count)
        weights = signs * rng.uniform(0.3, 0.8, count) * rng.choice([1, 4], count)
        return np.concatenate([weights[b.span].astype(b.float_type) for b in self.outputs.blocks], dtype=float)

    def scale_weights(self, factor: float) -> None:
        self.weights = factor * np.asarray(self.weights)
        self.value = self._number(self.x)

    def _balance(self, nearby: Array) -> None:
        """Outputs that hardly move get more weight, so that the others cannot drown them."""
        try:
            change = np.abs(self.output(nearby) - self.outputs.x)
        except Exception:
            return
        change = np.where(change > 1e4 * self.eps * np.abs(self.outputs.x), change, np.inf)
        if np.isfinite(change).any():
            self.weights = self.weights * np.clip(1e-2 * change[np.isfinite(change)].max() / change, 1, 1e12)
            self.value = self._number(self.x)

    def _by_chart(self, act: Callable[[charts.Chart, Array], Array], x: Array) -> Array:
        pairs = zip(self.charts, self.all_blocks, strict=True)
        return np.concatenate([np.ravel(act(chart, block.of(x))) for chart, block in pairs])

    def placed(self, x: Array) -> Array:
        """The user's parameters, end to end, at the checker's `x`. FloatingPointError outside a stated domain."""
        values = x if self.is_flat else self._by_chart(lambda chart, t: chart.place(t), x)
        pairs = zip(self.charts, self.layout.blocks, strict=True)
        if self.claim.domain and not all(chart.contains(values[block.span].real) for chart, block in pairs):
            raise FloatingPointError("outside the domain")
        return values

    def pushed(self, x: Array, v: Array) -> Array:
        """How the user's parameters move when `x` moves along v. A complex step gives that exactly."""
        return v if self.is_flat else self.placed(x + 1e-30j * v).imag / 1e-30

    def settle(self, x: Array) -> Array:
        """`x` inside the domain, and rounded to the user's float types so that both functions see the same point."""
        x = self._by_chart(lambda chart, t: chart.settle(t), x) if self.claim.domain else x
        return np.concatenate([x[block.span].astype(block.float_type) for block in self.all_blocks], dtype=float)

    def block_at(self, position: int) -> Block:
        return next(block for block in self.blocks if position < block.span.stop)

    def total(self, outputs: dict[Hashable, object]) -> Tensor:
        """The outputs as one number. They may be traced."""
        terms = []
        for key, blocks in self.outputs.blocks_of.items():
            for block in blocks:
                output = _as_one_array(trees.at(outputs[key], block.path))
                if self.weights is not None:
                    output = np.multiply(output, block.of(self.weights))
                terms.append(output if len(self.outputs.x) == 1 else np.sum(output))
        return sum(terms[1:], terms[0])

    def _evaluate(self, x: Array, dtypes: Dtypes) -> Any:
        return self.runner.outputs(self.placed(x), dtypes, lambda outputs: np.asarray(self.total(outputs)).item())

    def _number(self, x: Array) -> float:
        """The weighted outputs, even in a subclass whose `loss` is something else."""
        try:
            value = float(self._evaluate(x, self._wide))
        except Exception as error:
            if self.crash is None and isinstance(error, SLIPS):
                self.crash = error
            return np.nan
        return np.nan if value == self.sentinel else value

    def loss(self, x: Array) -> float:
        """NaN outside the function's domain."""
        return self._number(x)

    def loss_inside(self, x: Array) -> float:
        """The same, and NaN where no point of ours is to go."""
        loss = self.loss(x)
        return loss if np.isfinite(loss) and self.fence(x) else np.nan

    def output(self, x: Array) -> Array:
        """What the function returns, flat, before the weights make one number of it."""
        return np.asarray(self.runner.outputs(self.placed(x), self._wide, lambda outputs: Layout(outputs).x))

    def complex_loss(self, z: Array) -> complex | None:
        """None unless the function carries complex numbers through."""
        try:
            value = self._evaluate(z, [np.dtype(complex)] * len(self._wide))
        except Exception:
            return None
        finally:
            self.sandbox.reset()
        return value if isinstance(value, complex) else None

    def trace(self, x: Array) -> Program:
        claim = self.claim
        if hasattr(claim.function.function, "host"):  # it is written in a framework
            raise UntraceableError("")

        def run(copy: Function) -> Tensor:
            values = {name: copy(claim.values[name], name) for name in claim.function.names}
            function = replace(claim.function, function=copy(claim.function.function))
            twin = replace(claim, values=values, function=function, owner=copy(claim.owner))
            return self.total(twin.outputs_of(twin.forward()))

        def traced() -> Program:
            leaves = self.runner.install(self.placed(x), self._wide)
            params: dict[str, Any] = {}
            charted = {}
            for block, chart, leaf in zip(self.all_blocks, self.charts, leaves, strict=True):
                if hasattr(leaf, "iloc") or (type(leaf) is list and not chart.is_flat):
                    raise UntraceableError(f"{block.name} is a {type(leaf).__name__}")
                if type(leaf) is list:  # its numbers are separate objects
                    params |= {block.entry(block.span.start + i): n for i, n in enumerate(_numbers_in(leaf))}
                elif chart.is_flat:
                    params[block.name] = leaf
                else:
                    params[block.name] = block.of(x)
                    charted[block.name] = leaf, chart.place
            return trace(run, params, charted)

        return self.runner.guarded("trace", traced)


@cache
def epsilon(dtype: np.dtype[Any]) -> float:
    return max(float(np.finfo(dtype if dtype.kind == "f" else float).eps), EPS)


def _numbers_in(table: object) -> list[object]:
    return [number for row in table for number in _numbers_in(row)] if type(table) is list else [table]


def _as_one_array(output: object) -> Tensor:
    if type(output) is list:
        return np.stack([_as_one_array(item) for item in output])
    return output if isinstance(output, np.ndarray | np.generic | int | float) else trees.to_numpy(output)
