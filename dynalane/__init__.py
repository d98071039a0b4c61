"""Signal and dynamic-lane control for junctions."""

__version__ = "0.1.0"
