"""Reading SUMO's XML files: gzipped or not, in the encoding that they declare, with their includes."""

import gzip
import io
import re
import xml.etree.ElementTree as ET
import xml.sax
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.parsers import expat

from dynalane.errors import InputError

DAMAGED_GZIP = (gzip.BadGzipFile, EOFError, zlib.error)
MAX_INCLUDE_DEPTH = 20
_NOT_XML = (ET.ParseError, expat.ExpatError, xml.sax.SAXException, UnicodeError, *DAMAGED_GZIP)
_DECLARED_ENCODING = re.compile(rb"<\?xml[^>]*encoding\s*=\s*[\"']([\w.-]+)")
_CHUNK = 1 << 16


class Tag(NamedTuple):
    """The start of an element, with the name of the element around it and the file that it is in."""

    name: str
    attributes: dict[str, str]
    parent: str
    file: Path


@contextmanager
def open_xml(path: Path) -> Iterator[IO[Any]]:
    """Open ``path`` for an XML parser. Whatever the parser finds wrong with it becomes an ``InputError``."""
    try:
        with path.open("rb") as stored:
            file: Any = gzip.open(stored) if stored.peek(2).startswith(b"\x1f\x8b") else stored  # noqa: SIM115
            # Python's parser knows UTF-8 and UTF-16 by itself, but not GBK and the like, which SUMO reads.
            if declared := _DECLARED_ENCODING.match(file.peek(200)):
                try:
                    file = io.TextIOWrapper(file, declared[1].decode())
                except LookupError as error:
                    raise ET.ParseError(error) from None
            with file:
                yield file
    except _NOT_XML as error:
        raise InputError(f"{path} is not readable XML: {error}") from None


def parse_xml(path: Path) -> ET.Element:
    """The root of an XML file, as it is written."""
    with open_xml(path) as file:
        return ET.parse(file).getroot()


def tags(path: Path, depth: int = 0) -> Iterator[Tag]:
    """Every element of a file and of those that it includes, in SUMO's order, without holding the document."""
    found: list[Tag] = []
    parents = [""]

    def start(name: str, attributes: dict[str, str]) -> None:
        found.append(Tag(name, attributes, parents[-1], path))
        parents.append(name)

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda name: parents.pop()
    with open_xml(path) as file:
        ended = False
        while not ended:
            chunk = file.read(_CHUNK)
            ended = not chunk
            parser.Parse(chunk, ended)
            for tag in found:
                yield tag
                if tag.name == "include":
                    yield from tags(included_file(path, tag.attributes.get("href", ""), depth), depth + 1)
            found.clear()


def included_file(path: Path, href: str, depth: int) -> Path:
    """The file that an ``<include>`` names in ``path``, which is itself ``depth`` includes deep."""
    included = path.parent / href
    if not included.is_file():
        raise InputError(f"{path} includes {included}, which does not exist.")
    if depth >= MAX_INCLUDE_DEPTH:
        raise InputError(f"{path} includes itself, or includes nest more than {MAX_INCLUDE_DEPTH} deep.")
    return included


def seconds(text: str) -> float:
    """A SUMO time: seconds, or ``[days:]hours:minutes:seconds``."""
    if ":" not in text:
        return float(text)
    parts = reversed(text.split(":"))
    total = sum(abs(float(part)) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))
    return -total if text.startswith("-") else total
