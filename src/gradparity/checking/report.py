"""What a check found, and how it reads in a terminal, a pytest failure and a notebook."""

import html
from dataclasses import dataclass, field
from typing import Any

from gradparity.shared.text import plain, printable

LOSS_AT_FAULT = "loss is at fault"


@dataclass(frozen=True)
class Cause:
    """`factor` is given / true: for the whole of `param`, or for the term that the message names."""

    kind: str
    param: str | None
    factor: float | None
    message: str
    place: str | None = None  # file:line of the operation that is blamed
    line: str | None = None  # file:line of the faulty statement in the derivative's code
    detail: str = field(default="", repr=False, compare=False)  # the numbers, if the message has no more than those
    operation: tuple[Any, ...] | None = field(default=None, repr=False, compare=False)  # its Site's code and offset

    @property
    def blames_the_loss(self) -> bool:
        return LOSS_AT_FAULT in self.message


@dataclass(frozen=True)
class Fix:
    """An edit of the derivative's source that has passed the whole check."""

    line: str  # file:line; of the first, if there are several slips
    diff: str  # unified
    source: str = field(repr=False)  # the whole file or cell, mended
    changed: tuple[str, ...] = field(repr=False)  # the lines that go and come, after - and +
    outcome: str = field(repr=False)


@dataclass(repr=False)
class Report:
    verdict: str
    causes: list[Cause] = field(default_factory=list)
    expected: Any = None
    oracles: list[str] = field(default_factory=list)
    resolution: float = float("inf")
    summary: str = ""
    point: Any = None  # shaped like the parameters: where a wrong gradient shows
    errors: dict[str, dict[str, float]] = field(default_factory=dict)  # parameter -> oracle -> relative error
    silent: dict[str, str] = field(default_factory=dict)  # oracle -> why it could not speak
    notes: list[str] = field(default_factory=list)
    reading: str = ""  # the claim that was judged, as a sentence
    derivative: str = ""
    wrt: tuple[str, ...] = ()
    upstream: Any = None  # that a wrong backward pass was given
    fix: Fix | None = None
    steps: tuple[tuple[int, str], ...] = ()  # for `explain`: the steps of the trace that the faulty line is about

    @property
    def ok(self) -> bool:
        return self.verdict in ("correct", "approximate")

    def __bool__(self) -> bool:
        """So that `assert gp.check(...)` cannot pass on a wrong gradient."""
        return self.ok

    @property
    def remarks(self) -> list[str]:
        """All that follows the verdict's own line."""
        lines = [f"Read as: {self.reading}.", *self.notes]
        lines += [f"No {oracle}: {reason}." for oracle, reason in self.silent.items()]
        if self.oracles:
            finest = f" An error of {self.resolution:.0e} in one entry would have shown."
            finest = finest if self.ok and self.resolution < float("inf") else ""
            lines.append(f"Truth from: {', '.join(self.oracles)}.{finest}")
        return lines

    def to_dict(self) -> dict[str, Any]:
        """The report in strict JSON's types."""
        public = ("kind", "param", "factor", "message", "place", "line")
        causes = [{name: getattr(cause, name) for name in public} for cause in self.causes]
        fix = self.fix and {"line": self.fix.line, "diff": self.fix.diff, "source": self.fix.source}
        fields = {name: value for name, value in vars(self).items() if name != "steps"}
        return dict(plain({**fields, "ok": self.ok, "causes": causes, "fix": fix}))

    def __repr__(self) -> str:
        fix = [*(line.expandtabs(4) for line in self.fix.changed), self.fix.outcome] if self.fix else []
        return printable("\n  ".join([f"{self.verdict.upper()}  {self.summary}", *fix, *self.remarks]))

    def _repr_html_(self) -> str:
        colour = {"wrong": "#d33", "inconclusive": "#b80"}.get(self.verdict, "#2a5")
        remarks = "".join(f"<li>{html.escape(line)}</li>" for line in self.remarks)
        fix = ""
        if self.fix:
            changed = html.escape("\n".join(self.fix.changed))
            fix = f"<pre>{changed}</pre>{html.escape(self.fix.outcome)}"
        return (
            f'<div style="border-left: 4px solid {colour}; padding-left: .8em">'
            f'<b style="color: {colour}">{self.verdict.upper()}</b> {html.escape(self.summary)}'
            f"{fix}<ul>{remarks}</ul></div>"
        )
