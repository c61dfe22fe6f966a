"""Options that several commands share."""

from typing import Annotated

from typer import Option

AsJson = Annotated[bool, Option("--json", help="Print one JSON document.")]

Loss = Annotated[str | None, Option(help="The loss function's name. Default: the obvious one.")]
Grad = Annotated[str | None, Option(help="The gradient function's name, or several as A,B. Default: the obvious one.")]
At = Annotated[
    str | None, Option(help="The loss's arguments, as in a call: \"X, y, w, b=0\". Default: the file's own.")
]
Wrt = Annotated[str | None, Option(help="The parameters, as w,b. Default: those that the gradient fits.")]
Frameworks = Annotated[str, Option("--backends", help="Frameworks to ask: all, none, or names such as torch,jax.")]
