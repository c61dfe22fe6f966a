"""How to read a table."""

from dataclasses import dataclass

from gradparity.shared.errors import InputError, whole_number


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
    decimal: str | None = None
    thousands: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    keep_case: bool = False

    def __post_init__(self) -> None:
        whole_number("--skip-rows", self.skip_rows)
        for option, mark in (("--sep", self.sep), ("--decimal", self.decimal), ("--thousands", self.thousands)):
            if mark is not None and len(mark) != 1:
                raise InputError(f"{option} takes one character; got {mark!r}.")
            if mark is not None and option != "--sep" and (mark.isalnum() or mark in "+-"):
                raise InputError(f"{option} takes a mark, and not a digit, a letter or a sign; got {mark!r}.")
        if self.decimal is not None and self.decimal == self.thousands:
            raise InputError(f"--decimal and --thousands must differ; both are {self.decimal!r}.")
