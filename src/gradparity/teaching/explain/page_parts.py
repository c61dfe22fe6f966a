"""What a page is made of: the boxes of the graph, and the steps through it."""

import linecache
import re
from dataclasses import dataclass, field
from inspect import signature

from gradparity.shared.autodiff import kernels
from gradparity.shared.sites import Site
from gradparity.teaching.explain.grouping import PLAIN, SKIPPED, Group
from gradparity.teaching.explain.shown import Shown

INPUTS, FORWARD, BACKWARD = "inputs", "forward", "backward"


@dataclass(eq=False)
class Box:
    """One input or step in the graph."""

    number: int
    name: str
    about: str
    is_input: bool
    is_sloped: bool
    sources: list["Box"] = field(default_factory=list)
    is_blamed: bool = False


@dataclass(eq=False)
class Step:
    direction: str
    name: str
    box: Box | None = None
    group: Group | None = None
    remarks: list[str] = field(default_factory=list)
    tex: str = ""
    legend: str = ""
    formulas: list[str] = field(default_factory=list)
    reads: list[Shown] = field(default_factory=list)
    gives: list[Shown] = field(default_factory=list)
    tangent_formula: str = ""
    tangents: list[Shown] = field(default_factory=list)
    inside: list["Step"] = field(default_factory=list)

    @property
    def site(self) -> Site | None:
        return self.group.last.site if self.group and self.group.kind != SKIPPED else None

    @property
    def place(self) -> str:
        if self.site is None or self.group is None:
            return ""
        called = f", called from {self.site.caller.place}" if self.site.caller else ""
        turn = f"; run {self.group.turn} of {self.group.turns}" if self.group.turns > 1 else ""
        return self.site.place + called + turn

    @property
    def helpers(self) -> list[str]:
        """What those functions in its formulas do that are ours, and not NumPy's."""
        called = re.findall(r"(?<![.\w])(\w+)\(", " ".join([*self.formulas, self.tangent_formula]))
        is_ours = self.group is not None and self.group.kind == PLAIN
        known = [getattr(kernels, name) for name in dict.fromkeys(called) if is_ours and hasattr(kernels, name)]
        return [f"{f.__name__}({', '.join(signature(f).parameters)}): {f.__doc__}" for f in known if f.__doc__]

    @property
    def lines(self) -> list[tuple[str, ...]]:
        """Its lines of source, each as the text before, at and after the last expression that it has there."""
        nodes = self.group.nodes if self.site and self.group else []
        sites = {(node.site.code.co_filename, node.site.line): node.site for node in nodes if node.site}
        return [line for line in map(_split, sites.values()) if line[1]]


def _split(site: Site) -> tuple[str, ...]:
    first, last, start, end = site.span
    text = linecache.getline(site.code.co_filename, site.line).rstrip().encode()  # columns count bytes
    if last != first or end is None:
        end = len(text)
    parts = text[: start or 0], text[start:end], text[end:]
    before, at, after = (part.decode(errors="replace") for part in parts)
    return before.lstrip(), at, after
