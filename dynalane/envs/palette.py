"""How a dynamic lane looks, in SUMO-GUI and in rendered frames alike."""

from dynalane.sumo_networks.topology import MODES

Colour = tuple[int, int, int]
_MODE_COLOURS = ((165, 205, 255), (255, 205, 140))  # pale forms of the vehicles' colours
_CLEARING_COLOUR = (225, 110, 200)


def lane_look(mode: int, clearing: bool) -> tuple[str, Colour]:
    """The word and the tint for a lane's state."""
    return ("clearing", _CLEARING_COLOUR) if clearing else (MODES[mode], _MODE_COLOURS[mode])
