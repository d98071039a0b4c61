"""Benchmarks: controllers x scenarios x seeds, on identical vehicles."""

DEFAULT_CONTROLLERS = (
    "webster+static",
    "advanced-mp+static",
    "advanced-mp+schedule",
    "advanced-mp+queue",
    "mtgad-plus",
)
