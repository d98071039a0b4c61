"""Filling in the HTML templates. Whatever comes from a user's file stays text."""

from pathlib import Path
from typing import Any

import jinja2

from dynalane.files import write_text


def write_page(template: str, path: Path, **values: Any) -> None:
    """Write the template of that name, from this folder, to ``path``."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["number"] = _number
    write_text(path, templates.get_template(template).render(**values))


def _number(value: float | None, decimals: int = 0) -> str:
    """A figure with its thousands apart, or a dash where there is none."""
    return "\N{EN DASH}" if value is None else f"{value:z,.{decimals}f}"
