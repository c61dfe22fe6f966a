"""What an entry in the list of quirks holds, and how one is declared."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from gradparity.shared.training.optimizers import Optimizer

# A number or a list; a (low, high) tuple of valid slopes; or the optimiser that has the textbook formula.
Truth = ArrayLike | Optimizer
# The code for torch, JAX and TensorFlow, with "" for none. In a single string, `np.` stands for each of them.
Code = str | tuple[str, str, str]
ROUND_OFF = 1e-12


@dataclass(frozen=True)
class Quirk:
    """One place where frameworks can disagree.

    What a framework gives changes between releases, so no text here states it. `reason` gives the cause and names no
    framework, and `fix` only says what to do. Who gives what is worked out from a run, with the help of `variants`.

    `form` says how the code is run:

    slope      the gradient of the expression's sum at `x`, in float64
    value      the expression itself, at `x`; any lines before the last prepare it
    default    the expression with the framework's default precision
    optimizer  the expression is an optimiser; the result is w after ten steps on w**2 from `x`
    """

    name: str
    topic: str
    measured: str  # what the numbers are: which quantity, at which input
    form: str
    x: ArrayLike | None
    truth: Truth
    reason: str
    fix: str
    code: Mapping[str, str]
    fixed: Mapping[str, str]  # code that gives the truth for the same quantity, which is run too
    operations: tuple[str, ...]  # the traced operations that can run into it
    convention: str = ""  # the choice that `truth` follows, where the mathematics does not decide
    variants: Mapping[str, Truth] = field(default_factory=dict)  # other choices, and the answer that each leads to
    related: tuple[str, ...] = ()  # API names that have the same trap and are not in the code
    tolerance: float = ROUND_OFF  # relative


class Topic:
    """The entries under one heading. `about` has other words for it, which a search looks at."""

    def __init__(self, title: str, usual_form: str, about: str = "") -> None:
        self.title = title
        self.usual_form = usual_form
        self.about = about
        self.entries: list[Quirk] = []

    def add(
        self,
        name: str,
        measured: str,
        x: ArrayLike | None,
        truth: Truth,
        code: Code,
        reason: str,
        fix: str,
        fixed: Code = "",
        *,
        on: str = "",
        form: str = "",
        convention: str = "",
        variants: Mapping[str, Truth] | None = None,
        related: str = "",
        tolerance: float = ROUND_OFF,
    ) -> None:
        """`on` lists the operations and `related` the API names, with spaces between them."""
        quirk = Quirk(
            name=name,
            topic=self.title,
            measured=measured,
            form=form or self.usual_form,
            x=x,
            truth=truth,
            reason=reason,
            fix=fix,
            code=_by_framework(code),
            fixed=_by_framework(fixed),
            operations=tuple(on.split()),
            convention=convention,
            variants=variants or {},
            related=tuple(related.split()),
            tolerance=tolerance,
        )
        self.entries.append(quirk)


def _by_framework(code: Code) -> dict[str, str]:
    if isinstance(code, str):
        code = (code.replace("np.", "torch."), code.replace("np.", "jnp."), code.replace("np.", "tf."))
    return {name: text for name, text in zip(("torch", "jax", "tensorflow"), code, strict=True) if text}
