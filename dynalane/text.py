"""Turning the bytes of a user's text file into text."""

from pathlib import Path

from dynalane.errors import InputError

# What Excel and Notepad write on Western and Chinese Windows. Given a free choice, the library misreads short files.
ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030"]


def encoding_of(data: bytes, name: object) -> str:
    """The codec that reads ``data`` and drops its byte-order mark. ``name`` is its origin, for the error."""
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=ENCODINGS).best()
    if match is None:
        raise InputError(f"{name} is not text in UTF-8, UTF-16, Windows-1252 or GBK. Save it as UTF-8.")
    return "utf_8_sig" if match.encoding == "utf_8" else match.encoding


def decode(data: bytes, name: object) -> str:
    """Return ``data`` as text, without a byte-order mark."""
    return data.decode(encoding_of(data, name))


def read_text(path: Path) -> str:
    """Return the text of a file saved as UTF-8, UTF-16, Windows-1252 or GBK."""
    return decode(path.read_bytes(), path)
