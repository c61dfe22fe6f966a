"""Where the frameworks disagree with each other or with the mathematics.

Each entry declares what to compute and what to expect. What a framework gives is never written down:
`gradparity quirks` runs it, and the checker takes its explanations from the same list.
"""

from collections.abc import Iterable

from gradparity.backends.frameworks.gradient_quirks import kinks, nans
from gradparity.backends.frameworks.porting_quirks import porting
from gradparity.backends.frameworks.quirk_entry import Quirk
from gradparity.backends.frameworks.training_quirks import losses, optimizers, precision

__all__ = ["QUIRKS", "TOPICS", "Quirk", "conventions"]

TOPICS = (kinks, nans, losses, precision, optimizers, porting)
QUIRKS: list[Quirk] = [quirk for topic in TOPICS for quirk in topic.entries]


def conventions(operations: Iterable[str]) -> list[str]:
    """The reasons that apply to these traced operations. They name no framework, so they need no run."""
    met = set(operations)
    return [quirk.reason for quirk in QUIRKS if met & set(quirk.operations)]
