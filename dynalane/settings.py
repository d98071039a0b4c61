"""Groups of settings that refuse unknown keys and values out of range."""

from msgspec import Struct

from dynalane.errors import InputError


def require(settings: object, **ranges: tuple[float, float]) -> None:
    """Refuse any named attribute that is set and lies outside its inclusive range."""
    for name, (low, high) in ranges.items():
        value = getattr(settings, name)
        if value is not None and not low <= value <= high:
            raise InputError(f"`{name}` must be between {low:g} and {high:g}, not {value}.")


class Settings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A group of settings in which an unknown key or a value out of range is an error."""

    require = require
