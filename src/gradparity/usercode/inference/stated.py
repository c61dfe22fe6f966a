"""What the user said of their code. It outranks all that could be inferred."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from gradparity.shared.errors import InputError, one_of
from gradparity.usercode.claim import KINDS

ANY_RATE = "<rate>"  # the name of the value for a step's rate, if the user gave none


@dataclass(frozen=True)
class Stated:
    wrt: tuple[str, ...] = ()
    derivative: str | None = None
    domain: Mapping[str, object] = field(default_factory=dict)

    @staticmethod
    def of(wrt: object = None, derivative: object = None, domain: object = None) -> "Stated":
        names = (wrt,) if isinstance(wrt, str) or not isinstance(wrt, Iterable | None) else tuple(wrt or ())
        if not all(isinstance(name, str) for name in names):
            raise InputError(f"wrt takes the names of parameters, as in wrt=('w', 'b'); got {wrt!r}.")
        if len(set(names)) < len(names):
            raise InputError("wrt names a parameter twice.")
        if not isinstance(domain, Mapping | None):
            example = "domain={'w': 'positive'}"
            raise InputError(f"domain maps parameters to where they lie, as in {example}; got {domain!r}.")
        kind = None if derivative is None else one_of("derivative", derivative, KINDS)
        return Stated(names, kind, dict(domain or {}))

    @property
    def is_complete(self) -> bool:
        """With both of these stated, the names of the user's variables settle nothing that order can."""
        return bool(self.wrt and self.derivative)

    def allows(self, pattern: str) -> bool:
        if self.derivative is None:
            return True
        if self.derivative == "step":
            return "V" not in pattern
        if self.derivative == "vjp":
            return "U" in pattern
        return ("V" in pattern) == KINDS[self.derivative].is_product and "U" not in pattern and "R" not in pattern
