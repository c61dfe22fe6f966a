"""How to read a table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """Each field is also an option on the command line. None means that the file decides."""

    target: str | None = None
    features: tuple[str, ...] | None = None
    categorical: tuple[str, ...] = ()
    drop_missing: bool = False
    header: bool | None = None
    skip_rows: int = 0
    sep: str | None = None
    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None
