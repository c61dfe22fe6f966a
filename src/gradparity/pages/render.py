"""Fill a template. Escaping is on, so users' text stays text."""

import re
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jinja2 import Environment


class Marked(str):
    """A table's text, with the verdict or the place that colours it."""

    mark: str

    def __new__(cls, text: str, mark: str = "") -> "Marked":
        made = super().__new__(cls, text)
        made.mark = mark
        return made


@cache
def _environment() -> "Environment":
    import jinja2  # slow to import, so only when needed

    loader = jinja2.PackageLoader("gradparity.pages")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["mathematics"] = _mathematics
    return environment


def _mathematics(tex: str) -> str:
    """Our own formulas as MathML, which browsers typeset with no script."""
    from latex2mathml.converter import convert
    from markupsafe import Markup

    # MathML leaves no space around a function's name.
    return Markup(convert(re.sub(r"\\(log|sin|cos|sinh|cosh) ", r"\\,\\\1\\, ", tex), display="block"))


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(**values)
