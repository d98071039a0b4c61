"""A user's own controller, named ``module:object`` or ``file.py:object``, with arguments if it takes any."""

import ast
import hashlib
import importlib
import importlib.util
import inspect
import re
import runpy
import sys
from pathlib import Path
from typing import Any

import numpy as np

from dynalane.agents.controller import Adapted, Controller, as_controller
from dynalane.errors import InputError

_NAME = re.compile(r"(?P<source>.+?):(?P<attribute>[^\W\d]\w*)\s*(?P<arguments>\(.*\))?\s*", re.DOTALL)
_WORDS = {"true": True, "false": False, "none": None}


def is_user_code(name: str) -> bool:
    """Whether ``name`` has the form ``module:object`` or ``module:object(arguments)``."""
    return bool(_NAME.fullmatch(name))


def load_controller(name: str) -> Controller:
    """Import the object, and call it with the name's arguments, which are Python literals or bare words."""
    match = _NAME.fullmatch(name)
    assert match
    source = match["source"]
    path = _source_file(source)
    names = runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    if match["attribute"] not in names:
        raise InputError(f"{path} has no {match['attribute']!r}.")
    found = names[match["attribute"]]
    if match["arguments"]:
        positional, keywords = _arguments(match["arguments"])
        try:
            inspect.signature(found).bind(*positional, **keywords)
        except TypeError as error:
            raise InputError(f"{name} cannot be called so: {error}.") from None
        found = found(*positional, **keywords)
    return as_controller(found)


def held_digest(name: str) -> str:
    """A digest of the controller's source file and of the numbers that it holds once it is made."""
    match = _NAME.fullmatch(name)
    if not match:
        raise InputError(f"There is no controller {name!r}.")
    digest = hashlib.sha256(_source_file(match["source"]).read_bytes())
    controller = load_controller(name)
    for array in _arrays(controller.wrapped if isinstance(controller, Adapted) else controller, depth=3):
        digest.update(array)
    return digest.hexdigest()


def _arguments(text: str) -> tuple[list[Any], dict[str, Any]]:
    def value(node: ast.expr) -> Any:
        if isinstance(node, ast.Name):
            return _WORDS.get(node.id.lower(), node.id)
        return ast.literal_eval(node)

    try:
        # A backslash is part of a Windows path here, and no escape.
        call = ast.parse("call" + text.replace("\\", "\\\\"), mode="eval").body
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name):
            keywords = {word.arg: value(word.value) for word in call.keywords if word.arg}
            if len(keywords) == len(call.keywords):
                return [value(node) for node in call.args], keywords
    except (SyntaxError, ValueError):
        pass
    raise InputError(f"Write a controller's arguments as in (weight=2, path='runs/a.zip'), not {text}.")


def _arrays(thing: Any, depth: int) -> list[bytes]:
    """The weights that a controller holds, which a compiled library may have read from a file unseen."""
    torch = sys.modules.get("torch")
    if torch and isinstance(thing, torch.nn.Module):
        return _arrays(thing.state_dict(), depth=1)
    if torch and isinstance(thing, torch.Tensor):
        thing = thing.detach().cpu().numpy()
    if isinstance(thing, np.ndarray | np.number | float):
        return [np.asarray(thing).tobytes()]
    if not depth or inspect.isclass(thing) or inspect.ismodule(thing):
        return []
    if isinstance(thing, list | tuple):
        parts = list(thing)
    else:
        parts = list((thing if isinstance(thing, dict) else getattr(thing, "__dict__", {})).values())
    return [found for part in parts for found in _arrays(part, depth - 1)]


def _source_file(source: str) -> Path:
    if "" not in sys.path:
        sys.path.append("")  # a user's module is usually in the working folder
    if source.endswith(".py") and Path(source).is_file():
        return Path(source)
    try:
        found = importlib.util.find_spec(source)
    except (ImportError, ValueError):
        found = None
    if not found or not found.origin:
        raise InputError(f"There is no module or file {source!r} here or on Python's path.")
    return Path(found.origin)
