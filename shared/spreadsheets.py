"""Cells for a CSV file that someone will open in a spreadsheet."""


def spreadsheet_cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula. An apostrophe before it keeps it text."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
