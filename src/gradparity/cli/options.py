"""Options that several commands share, and the way to take a group of them as one argument."""

import functools
import inspect
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from gradparity.cli.choices import given, items
from gradparity.shared.data.tables.read_options import ReadOptions
from gradparity.shared.errors import InputError
from gradparity.shared.types import Function

if TYPE_CHECKING:
    from gradparity.usercode.inference.scripts import Where

AsJson = Annotated[bool, Option("--json", help="Print one JSON document.")]
Html = Annotated[Path | None, Option(help="Write one self-contained page.")]

Hidden = Annotated[str | None, Option(help="For mlp: the hidden layers' widths, such as 32,16.", show_default="32")]

Loss = Annotated[str | None, Option(help="The loss function's name. Default: the obvious one.")]
Grad = Annotated[str | None, Option(help="The gradient function's name, or several as A,B. Default: the obvious one.")]
At = Annotated[str | None, Option(help="The loss's arguments, as in \"X, y, w, b=0\". Default: the file's own.")]
Wrt = Annotated[str | None, Option(help="The parameters, as w,b. Default: those that the gradient fits.")]
KINDS = "gradient, elementwise, jacobian, vjp, jvp, hessian, hvp or step"
Derivative = Annotated[str | None, Option(help=f"{KINDS}. Default: the one that fits.")]
DOMAINS = "w=positive, probability, simplex, symmetric, sphere or LOW,HIGH"
Domain = Annotated[list[str] | None, Option(help=f"Where a parameter lies: {DOMAINS}. Once for each.")]
Frameworks = Annotated[str, Option("--backends", help="Frameworks to ask: all, none, or names such as torch,jax.")]


@dataclass(frozen=True)
class Code:
    """What to take from a user's Python file."""

    loss: Loss = None
    grad: Grad = None
    at: At = None
    wrt: Wrt = None

    def where(self, file: Path, derivative: str | None = None, domain: list[str] | None = None) -> "Where":
        from gradparity.usercode.inference.scripts import Where
        from gradparity.usercode.inference.stated import Stated

        domains = dict(map(_domain, domain or ()))
        return Where(file, self.loss, self.grad, self.at, Stated.of(given(self.wrt), derivative, domains))


def _domain(text: str) -> tuple[str, str | tuple[float, float]]:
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
    labels = tuple(given(categorical))
    sep = "\t" if sep == r"\t" else sep
    return ReadOptions(
        target, chosen, labels, drop_missing, header, skip_rows, sep, decimal, thousands, encoding, sheet, keep_case
    )


def ungrouped(command: Function) -> Function:
    """`command` as Typer must see it: an argument that is a dataclass becomes an option for each of its fields."""
    builders: dict[str, Function] = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        group = parameter.annotation
        if isinstance(group, type) and is_dataclass(group):
            # ReadOptions knows nothing of the command line, so a function has its options.
            builders[name] = _read_options if group is ReadOptions else group
            flat += inspect.signature(builders[name]).parameters.values()
        else:
            flat.append(parameter)

    @functools.wraps(command)
    def gather(**values: object) -> None:
        for name, build in builders.items():
            fields = {field: values.pop(field) for field in inspect.signature(build).parameters}
            values[name] = build(**fields)
        command(**values)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flat]  # which may come in any order
    gather.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    gather.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gather
