"""The names of approaches and turns, in the order that arrays use."""

SIDES = ("N", "E", "S", "W")
"""An approach is named by the side that its traffic comes from, so northbound traffic is on ``S``."""

TURNS = ("left", "straight", "right")
LEFT, STRAIGHT, RIGHT = range(3)


def exit_side(side: str, turn: int) -> str:
    """The side by which traffic from ``side`` leaves, driving on the right."""
    return SIDES[(SIDES.index(side) + 1 + turn) % 4]
