"""Make results safe to show: users' text stays text, and JSON stays strict."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np


def printable(text: object) -> str:
    """`text` with control characters spelled out, so that a terminal shows them and does not obey them."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def entry_name(name: str, index: tuple[int, ...]) -> str:
    """Such as W[2, 0]; a scalar has only its name."""
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def listed(items: Sequence[str], most: int = 6) -> str:
    """Such as "a, b and c"."""
    shown = list(items) if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1} more"]
    return " and ".join([", ".join(shown[:-1]), shown[-1]] if len(shown) > 1 else shown)


def counted(count: int, noun: str) -> str:
    """Such as "1 step" and "2,000 steps"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def sentence(text: str) -> str:
    """With a capital, unless it starts with a name."""
    return f"T{text[1:]}" if text.startswith("the ") else text


def plain(value: Any) -> Any:
    """`value` in JSON's own types. NaN and infinity, which strict JSON lacks, become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def label_text(label: object) -> str:
    """A class as people write it: 2, where a table's column holds 2.0."""
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds >= 999:
        return f"{seconds:.0f} s"
    for unit, factor in (("s", 1), ("ms", 1e3)):
        if seconds * factor >= 0.9995:  # from here it rounds to 1
            return f"{seconds * factor:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"
