"""Fill a template. Escaping is on, so users' text stays text."""

from functools import cache
from typing import Any


@cache
def _environment() -> Any:
    import jinja2  # slow to import, so only when needed

    loader = jinja2.PackageLoader("gradparity.pages")
    return jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )


def render(template: str, **values: Any) -> str:
    return str(_environment().get_template(template).render(**values))
