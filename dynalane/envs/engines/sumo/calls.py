"""Calling SUMO at the least cost."""

from collections.abc import Callable
from typing import Any


def direct(sumo: Any, domain: str, name: str) -> Callable[..., Any]:
    """One of SUMO's functions. In libsumo, the extension's own: its Python wrapper doubles the cost of a call."""
    extension = getattr(sumo, "_libsumo", None)
    function: Callable[..., Any] = (
        getattr(extension, f"{domain}_{name}") if extension else getattr(getattr(sumo, domain), name)
    )
    return function
