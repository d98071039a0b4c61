"""The summary of an import: what was assumed and what was left out."""

import collections
from collections.abc import Iterator

from dynalane.flows.table import listing


class Notes:
    """Gathers remarks under their topics, so that each topic is reported once.

    Attributes:
        unused: The options that the file had no use for, each with the reason.
    """

    def __init__(self) -> None:
        self._topics: dict[str, list[str]] = {}
        self._sizes: collections.Counter[str] = collections.Counter()
        self.unused: dict[str, str] = {}

    def add(self, topic: str, *items: str, size: float = 0) -> None:
        """Note a whole sentence, or a topic and the things that it applies to, which hold ``size`` counted."""
        self._topics.setdefault(topic, []).extend(" ".join(item.split()) for item in items)
        self._sizes[topic] += round(size)

    def lines(self) -> Iterator[str]:
        """One sentence per topic."""
        for topic, items in self._topics.items():
            sized = f"{topic} ({self._sizes[topic]:,})" if self._sizes[topic] else topic
            yield f"{sized}: {listing(items)}." if items else f"{sized}."


def relabel(old: str, *new: str) -> str:
    """The argument that reads one label as another, for a message; several alternatives are joined by "or"."""
    return " or ".join(f"`labels={ {' '.join(old.split()): name}!r}`" for name in new)
