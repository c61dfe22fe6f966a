"""A data set, whether built in or read from a file."""

from dataclasses import dataclass

from gradparity.shared.types import Array


@dataclass(frozen=True)
class Dataset:
    """Raw features and targets, and the model that suits them."""

    name: str
    model: str
    X: Array
    y: Array
    features: tuple[str, ...]
    target: str = "target"
    notes: tuple[str, ...] = ()  # all that was done to a file beyond reading it
    dropped: int = 0  # rows, for their missing values
    class_names: tuple[str, ...] = ()  # where `y` holds their numbers
