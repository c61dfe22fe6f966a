"""What one cell's text means."""

import re
import unicodedata

from gradparity.shared.tables.options import ReadOptions

# "None" is left out: as text it is as often a real category.
MISSING = {"", "na", "n/a", "nan", "null", "?", "-", "--", ".", "#n/a", "<na>", "nat"}
NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)")
LIKE_A_NUMBER = re.compile(r"\W*\d.*|.*(\d[.,]\d|[$€£¥] ?\d|\b(19|20)\d\d$).*")  # 5%, 1,5, 5 kg, USD 1.50, or a date


def tidy(cell: object) -> str:
    """Letter case, stray spaces and the spelling of accents make no difference."""
    text = unicodedata.normalize("NFKC", "" if cell is None or cell != cell else str(cell))
    return " ".join(text.replace("\ufeff", "").replace("\u200b", "").casefold().split())


def number(text: str, options: ReadOptions) -> float | None:
    """The value of tidied text, if it is a number as the options spell them."""
    text = text.replace("\u2212", "-")
    if options.thousands and re.fullmatch(rf"[+-]?\d{{1,3}}({re.escape(options.thousands)}\d{{3}})+(\D\d*)?", text):
        text = text.replace(options.thousands, "")
    if options.decimal != ".":
        text = text.replace(".", "?").replace(options.decimal, ".")
    return float(text) if NUMBER.fullmatch(text) else None
