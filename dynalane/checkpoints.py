"""Model folders: tensors in safetensors, everything else in JSON, so loading never runs code.

``checkpoint.json`` names the tensor file and its digest, and is replaced last. A save that is cut short
therefore leaves the previous checkpoint whole.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dynalane import __version__
from dynalane.errors import InputError
from dynalane.files import atomic, write_text

if TYPE_CHECKING:
    from torch import Tensor

FORMAT = 2
"""Format 1 differs only in the agents' settings, which ``agents.learning.models`` translates."""
INDEX = "checkpoint.json"


def save(folder: Path, kind: str, tensors: Mapping[str, "Tensor"], record: Mapping[str, Any]) -> None:
    """Write a model of ``kind`` (such as ``mtgad`` or ``stdiff``) with a JSON-serialisable ``record``."""
    import safetensors.torch

    data = safetensors.torch.save(
        {name: t.detach().cpu().contiguous().clone() for name, t in tensors.items()}
    )
    digest = hashlib.sha256(data).hexdigest()
    previous = _weights_path(folder, describe(folder)) if (folder / INDEX).exists() else None
    index = {"format": FORMAT, "kind": kind, "dynalane": __version__, "sha256": digest}
    index = {**index, **{key: value for key, value in record.items() if key not in index}}
    weights = _weights_path(folder, index)
    with atomic(weights) as scratch:
        scratch.write_bytes(data)
    write_text(folder / INDEX, _as_json(index) + "\n")
    if previous and previous != weights:
        previous.unlink(missing_ok=True)


def describe(folder: Path) -> dict[str, Any]:
    """Read a model's record, with its ``kind`` and ``sha256``, without importing torch."""
    path = folder / INDEX
    if not path.is_file():
        raise InputError(f"{folder} holds no trained model: {INDEX} is missing.")
    try:
        index: dict[str, Any] = json.loads(path.read_bytes())
        newer = index["format"] > FORMAT
        bytes.fromhex(index["sha256"])
        index["kind"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error!r}.") from None
    if newer:
        raise InputError(f"{path} has format {index['format']}, which needs a newer Dynalane.")
    return index


def load(folder: Path, *kinds: str) -> tuple[dict[str, "Tensor"], dict[str, Any]]:
    """Read the tensors and the record of a model that is one of ``kinds``."""
    import safetensors.torch

    index = describe(folder)
    if index["kind"] not in kinds:
        raise InputError(f"{folder} holds a model of kind {index['kind']}, not {' or '.join(kinds)}.")
    weights = _weights_path(folder, index)
    data = weights.read_bytes() if weights.is_file() else b""
    if hashlib.sha256(data).hexdigest() != index["sha256"]:
        raise InputError(f"{weights} is missing, truncated or altered: it does not match {INDEX}.")
    return safetensors.torch.load(data), index


def _as_json(index: Mapping[str, Any]) -> str:
    """One line for each key, so that a long log does not bury the settings."""
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in index.items()]
    return "{\n" + ",\n".join(lines) + "\n}"


def _weights_path(folder: Path, index: Mapping[str, Any]) -> Path:
    return folder / f"weights-{index['sha256'][:12]}.safetensors"
