"""Right programs in which some lines end with `# slip: OLD -> NEW`, an edit that would make them wrong."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

MARK = re.compile(r"(.*?) *# slip: (.+?) ->(?: (.*))?")


@dataclass(frozen=True)
class Planted:
    line: int
    edit: str
    source: str  # of the whole program, with this slip in it


def planted(source: str) -> Iterator[Planted]:
    lines = source.split("\n")
    for i, line in enumerate(lines):
        mark = MARK.fullmatch(line)
        if mark:
            code, old, new = mark.groups("")
            if old not in code:
                raise ValueError(f"Line {i + 1} does not hold {old!r}.")
            yield Planted(i + 1, f"{old} -> {new}", "\n".join([*lines[:i], code.replace(old, new, 1), *lines[i + 1 :]]))
