"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gradparity.cli.choices import items
from gradparity.shared.data.tables.read_options import ReadOptions
from gradparity.shared.errors import InputError

if TYPE_CHECKING:
    from gradparity.usercode.inference.scripts import Where

AsJson = Annotated[bool, Option("--json", help="Print one JSON document.")]
Html = Annotated[Path | None, Option(help="Write one self-contained page.")]

Loss = Annotated[str | None, Option(help="The loss function's name. Default: the obvious one.")]
Grad = Annotated[str | None, Option(help="The gradient function's name, or several as A,B. Default: the obvious one.")]
At = Annotated[str | None, Option(help="The loss's arguments, as in \"X, y, w, b=0\". Default: the file's own.")]
Wrt = Annotated[str | None, Option(help="The parameters, as w,b. Default: those that the gradient fits.")]
Derivative = Annotated[
    str | None,
    Option(help="gradient, elementwise, jacobian, vjp, jvp, hessian, hvp or step. Default: the one that fits."),
]
Domain = Annotated[
    list[str] | None,
    Option(
        help="Where a parameter lies: w=positive, probability, simplex, symmetric, sphere or LOW,HIGH. Once for each."
    ),
]
Frameworks = Annotated[str, Option("--backends", help="Frameworks to ask: all, none, or names such as torch,jax.")]


def where(
    file: Path,
    loss: str | None,
    grad: str | None,
    at: str | None,
    wrt: str | None,
    derivative: str | None = None,
    domain: list[str] | None = None,
) -> "Where":
    from gradparity.usercode.inference.scripts import Where
    from gradparity.usercode.inference.stated import Stated

    domains = dict(map(_domain, domain or ()))
    return Where(file, loss, grad, at, Stated.of(items(wrt) if wrt else None, derivative, domains))


def _domain(text: str) -> tuple[str, Any]:
    name, _, where = (part.strip() for part in text.partition("="))
    if where.isalpha():
        return name, where
    try:
        low, high = map(float, where.strip("()[]").split(","))
    except ValueError:
        raise InputError(f"--domain takes NAME=WHERE, as w=positive or w=0,5; got {text!r}.") from None
    return name, (low, high)


def _read_options(
    target: Annotated[str | None, Option(help="The column to predict. Default: the last.")] = None,
    features: Annotated[str | None, Option(help="Columns to use, as A,B. Default: all the others.")] = None,
    categorical: Annotated[str | None, Option(help="Columns whose cells are all labels, as A,B.")] = None,
    drop_missing: Annotated[bool, Option("--drop-missing", help="Leave out rows with a missing value.")] = False,
    header: Annotated[bool | None, Option(help="Whether the first row names the columns.")] = None,
    skip_rows: Annotated[int, Option(min=0, help="Rows above the table.")] = 0,
    sep: Annotated[str | None, Option(help="The separator, if not tab, semicolon, bar, comma or space.")] = None,
    decimal: Annotated[
        str | None, Option(help="The decimal mark. Default: a point, or a semicolon file's own.")
    ] = None,
    thousands: Annotated[str | None, Option(help="The mark that groups digits.")] = None,
    encoding: Annotated[str, Option(help="Such as cp1252 or utf-16.", show_default="UTF-8")] = "utf-8-sig",
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None,
    keep_case: Annotated[bool, Option("--keep-case", help="Tell labels such as AA and Aa apart.")] = False,
) -> ReadOptions:
    chosen = None if features is None else tuple(items(features))
    labels = tuple(items(categorical)) if categorical else ()
    sep = "\t" if sep == r"\t" else sep
    return ReadOptions(
        target, chosen, labels, drop_missing, header, skip_rows, sep, decimal, thousands, encoding, sheet, keep_case
    )


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for reading a table, gathered into its argument `reading`."""
    added = inspect.signature(_read_options).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]

    @functools.wraps(command)
    def gather(**values: Any) -> None:
        reading = _read_options(**{name: values.pop(name) for name in added})
        command(**values, reading=reading)

    gather.__signature__ = inspect.Signature([*own, *added.values()])  # type: ignore[attr-defined]
    gather.__annotations__ = {p.name: p.annotation for p in (*own, *added.values())}
    return gather
