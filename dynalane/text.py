"""Turning the bytes of a user's text file into text."""

import math
from pathlib import Path

from dynalane.errors import InputError

# What Excel and Notepad write on Western and Chinese Windows. Given a free choice, the library misreads short files.
ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030"]


def encoding_of(data: bytes, name: object) -> str:
    """The codec that reads ``data`` and drops its byte-order mark. ``name`` is its origin, for the error."""
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf, steps=256, chunk_size=256)
    # The library may rank UTF-8 with many accents below GB18030, but nothing else is valid UTF-8 by chance.
    match = next((one for one in matches if "utf_8" in one.could_be_from_charset), matches.best())
    if match is None:
        raise InputError(f"{name} is not text in UTF-8, UTF-16, Windows-1252 or GBK. Save it as UTF-8.")
    return "utf_8_sig" if "utf_8" in match.could_be_from_charset else match.encoding


def decode(data: bytes, name: object) -> str:
    """Return ``data`` as text, without a byte-order mark."""
    return data.decode(encoding_of(data, name))


def read_text(path: Path) -> str:
    """Return the text of a file saved as UTF-8, UTF-16, Windows-1252 or GBK."""
    return decode(path.read_bytes(), path)
