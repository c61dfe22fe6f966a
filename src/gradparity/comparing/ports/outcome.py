"""What `parity` found, and how it reads in a terminal, a pytest failure, JSON and a page."""

import linecache
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from gradparity.backends.frameworks.quirks import Quirk
from gradparity.comparing.ports.gaps import Gap
from gradparity.comparing.ports.lineup import framework_named
from gradparity.comparing.ports.runs import Runs
from gradparity.comparing.result import worst
from gradparity.pages import plots
from gradparity.pages.render import render
from gradparity.shared.files import write_whole
from gradparity.shared.text import plain, printable
from gradparity.usercode.hosting.expressions import Written

CONTEXT = 7  # lines shown on each side of the marked one


@dataclass(frozen=True)
class Excerpt:
    place: str
    line: int
    lines: dict[int, str]

    @staticmethod
    def round(written: Written | None) -> "Excerpt | None":
        if written is None:
            return None
        numbers = range(max(1, written.line - CONTEXT), written.line + CONTEXT + 1)
        lines = {n: linecache.getline(written.file, n) for n in numbers}
        return Excerpt(
            written.place, written.line, {n: text.rstrip().expandtabs(4) for n, text in lines.items() if text}
        )

    @property
    def text(self) -> str:
        return self.lines.get(self.line, "").strip()


@dataclass
class Port:
    """One function against the reference."""

    verdict: str
    summary: str
    gaps: list[Gap] = field(default_factory=list)  # for each array, the worst over the points
    excerpt: Excerpt | None = None
    reference_excerpt: Excerpt | None = None
    quirks: list[Quirk] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    runs: Runs | None = None
    point: dict[str, Any] | None = None  # by name, the arguments at which the two differ

    @property
    def line(self) -> str | None:
        return self.excerpt.place if self.excerpt else None

    @property
    def reference_line(self) -> str | None:
        return self.reference_excerpt.place if self.reference_excerpt else None

    @property
    def details(self) -> list[str]:
        lines = [f"{excerpt.place}  {excerpt.text}" for excerpt in (self.excerpt, self.reference_excerpt) if excerpt]
        lines += [f'Quirk "{quirk.name}": {quirk.reason} {quirk.fix}' for quirk in self.quirks]
        return lines + self.notes

    @property
    def rows(self) -> list[dict[str, str]]:
        return [
            {
                "array": gap.array,
                "verdict": "disagree" if gap.fails else "agree",
                "gap": f"{gap.error:.1e}",
                "tolerance": f"{gap.tolerance:.1e}",
                "at": gap.point,
            }
            for gap in self.gaps
        ]

    def to_dict(self) -> dict[str, Any]:
        runs = self.runs and {key: value for key, value in vars(self.runs).items() if key != "evidence"}
        return {
            "verdict": self.verdict,
            "summary": self.summary,
            "line": self.line,
            "reference_line": self.reference_line,
            "quirks": [{"name": quirk.name, "reason": quirk.reason, "fix": quirk.fix} for quirk in self.quirks],
            "gaps": [asdict(gap) for gap in self.gaps],
            "training": runs,
            "notes": self.notes,
        }


@dataclass(repr=False)
class Parity:
    """`line`, `reference_line` and `quirks` are those of the first port with the gravest verdict."""

    reference: str
    ports: dict[str, Port]
    wrt: tuple[str, ...]
    notes: list[str]

    @property
    def verdict(self) -> str:
        return worst(port.verdict for port in self.ports.values())

    @property
    def ok(self) -> bool:
        return self.verdict == "agree"

    def __bool__(self) -> bool:
        """So that `assert gp.parity(...)` cannot pass on a port that differs."""
        return self.ok

    @property
    def _gravest(self) -> Port:
        return next(port for port in self.ports.values() if port.verdict == self.verdict)

    @property
    def line(self) -> str | None:
        return self._gravest.line

    @property
    def reference_line(self) -> str | None:
        return self._gravest.reference_line

    @property
    def quirks(self) -> list[Quirk]:
        return self._gravest.quirks

    def heading(self, name: str) -> str:
        return f"{name} against {self.reference}"

    def to_dict(self) -> dict[str, Any]:
        """The result in strict JSON's types."""
        gravest = self._gravest.to_dict()
        document = {key: gravest[key] for key in ("verdict", "line", "reference_line", "quirks")}
        ports = {name: port.to_dict() for name, port in self.ports.items()}
        return dict(
            plain(document | {"reference": self.reference, "wrt": self.wrt, "ports": ports, "notes": self.notes})
        )

    def html(self) -> str:
        curves = {name: self._curves(name, port.runs) for name, port in self.ports.items() if port.runs}
        return render("parity.html", title=f"Ports of {self.reference}", result=self, curves=curves)

    def _curves(self, name: str, runs: Runs) -> str:
        figure, ax = plots.axes("step", "loss")
        lines = [(self.reference, runs.reference_losses, "-", "numpy"), (name, runs.losses, "--", "")]
        for label, losses, dashes, fallback in lines:
            colour = plots.COLOURS.get(framework_named(label) or fallback, plots.OTHERS[0])
            ax.plot(losses, dashes, color=colour, label=plots.literal(label))
        if runs.parts_at is not None:
            ax.axvline(runs.parts_at, color="black", linewidth=0.8, linestyle=":", label="where they part")
        ax.legend(frameon=False)
        return plots.svg(figure)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page."""
        write_whole(Path(path), self.html())

    def __repr__(self) -> str:
        lines = []
        for name, port in sorted(self.ports.items(), key=lambda pair: pair[1].verdict != self.verdict):
            lines.append(f"{port.verdict.upper()}  {self.heading(name)}. {port.summary}")
            lines += [f"  {line}" for line in port.details]
        return printable("\n".join([*lines, *(f"  {note}" for note in self.notes)]))
