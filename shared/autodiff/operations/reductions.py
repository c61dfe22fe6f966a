"""Operations that gather the entries along an axis. Going back, each result's slope is spread over its entries."""

from typing import Any

from gradparity.shared.autodiff.operations.operation import Operation


def reduction(name: str, rule: str, tex: str, module: str = "np", **traits: Any) -> Operation:
    traits.setdefault("torch", f"torch.{name}(x, axes(x, axis), keepdims)")
    traits.setdefault("tensorflow", f"tf.reduce_{name}(x, axis, keepdims)")
    # Each entry's own slope weighs its tangent, and these add up.
    slopes = rule.removeprefix("spread(g, x, axis) * ")
    traits.setdefault("tangents", (f"np.sum({slopes} * g, axis=axis, keepdims=keepdims)",))
    forward = f"{module}.{name}(x, axis=axis, keepdims=keepdims)"
    return Operation(name, "x, axis, keepdims", forward, (rule,), rf"\bar x_i = {tex}", reduces=True, **traits)


TIED = "np.sum(x == spread(out, x, axis)) > np.size(out)"

# fmt: off
SUM = reduction("sum", "spread(g, x, axis)", r"\bar u", noun="total", totals=True, keeps_zero=True, linear=True)
MEAN = reduction("mean", "spread(g, x, axis) / (np.size(x) / np.size(out))", r"\frac{\bar u}{n}",
                 totals=True, keeps_zero=True, linear=True)
PROD = reduction("prod", "spread(g, x, axis) * product_of_others(x, axis)", r"\bar u \prod_{j \ne i} x_j",
                 torch="prod(x, axes(x, axis), keepdims)")
MAX = reduction("max", "spread(g, x, axis) * winners(x, out, axis)", r"\bar u \, [x_i = u]",
                torch="torch.amax(x, axes(x, axis), keepdims)", noun="largest", kink=TIED, exact=True)
MIN = reduction("min", "spread(g, x, axis) * winners(x, out, axis)", r"\bar u \, [x_i = u]",
                torch="torch.amin(x, axes(x, axis), keepdims)", noun="smallest", kink=TIED, exact=True)
MIDDLE = Operation("middle", "x", "np.quantile(x, 0.5, -1, method='lower')",
                   ("spread(g, x, -1) * winners(x, out, -1)",), r"\bar x_i = \bar u \, [x_i = u]",
                   torch="torch.median(x, -1).values", tensorflow="tf.sort(x)[..., (x.shape[-1] - 1) // 2]",
                   kink="np.sum(x == spread(out, x, -1)) > np.size(out)", exact=True,
                   tangents=("np.sum(winners(x, out, -1) * g, axis=-1)",))
LOGSUMEXP = reduction("logsumexp", "spread(g, x, axis) * np.exp(x - spread(out, x, axis))", r"\bar u \, e^{x_i - u}",
                      module="special")
CUMSUM = Operation("cumsum", "x, axis", "np.cumsum(x, axis)", ("np.flip(np.cumsum(np.flip(g, axis), axis), axis)",),
                   r"\bar x_i = \sum_{j \ge i} \bar u_j", linear=True)
ROW_TOTALS = Operation("row_totals", "x, rows, count", "row_totals(x, rows, count)", ("g[rows]",),
                       r"\bar x_i = \bar u_{\mathrm{rows}_i}", noun="product",
                       tensorflow="tf.math.unsorted_segment_sum(x, rows, count)", linear=True)
