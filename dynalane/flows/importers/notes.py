"""The summary of an import: what was assumed and what was left out."""

from collections.abc import Iterator

from dynalane.flows.table import listing


class Notes:
    """Gathers remarks under their topics, so that each topic is reported once."""

    def __init__(self) -> None:
        self._topics: dict[str, list[str]] = {}

    def add(self, topic: str, *items: str) -> None:
        """Note a whole sentence, or a topic and the things that it applies to."""
        self._topics.setdefault(topic, []).extend(" ".join(item.split()) for item in items)

    def lines(self) -> Iterator[str]:
        """One sentence per topic."""
        for topic, items in self._topics.items():
            yield f"{topic}: {listing(items)}." if items else f"{topic}."
