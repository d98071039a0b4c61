"""SUMO's programs, always the ones from its wheel, and a scratch folder for their files."""

import functools
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
import weakref
import xml.etree.ElementTree as ET
from importlib import metadata
from pathlib import Path
from typing import Any, ClassVar

from dynalane.errors import SimulatorError
from dynalane.files import atomic
from dynalane.text import decode

SYSTEM_LIBRARIES = "libx11-6 libxext6 libxrender1 libgl1 libatomic1 libexpat1"
_SUMO_PACKAGES = ("sumolib", "traci", "libsumo")


def binary(name: str) -> str:
    """The path of a SUMO program. A user's own ``SUMO_HOME`` may hold another version, so it is ignored."""
    import sumo

    return os.path.join(sumo.SUMO_HOME, "bin", name)


@functools.cache
def sumo_module(name: str) -> Any:
    """Import ``sumolib``, ``traci`` or ``libsumo`` in the version of our SUMO.

    Many users have the ``tools`` folder of an older SUMO on their ``PYTHONPATH``, which would come first.
    If their program has imported those modules already, it keeps them.
    """
    ours = (found for found in metadata.distributions(name=name) if found.version == sumo_version())
    if not (distribution := next(ours, None)):
        raise SimulatorError(f"Dynalane needs {name} {sumo_version()}: pip install {name}=={sumo_version()}")
    folder = str(distribution.locate_file(""))
    theirs = {
        key: module
        for key, module in list(sys.modules.items())
        if key.partition(".")[0] in _SUMO_PACKAGES
        and not Path(getattr(module, "__file__", None) or folder).is_relative_to(folder)
    }
    for key in theirs:
        del sys.modules[key]
    sys.path.insert(0, folder)
    try:
        return importlib.import_module(name)
    finally:
        sys.path.remove(folder)
        sys.modules.update(theirs)


@functools.cache
def sumo_version() -> str:
    """The version of the installed SUMO."""
    return metadata.version("eclipse-sumo")


def has_display() -> bool:
    """Whether SUMO-GUI could open a window."""
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY"))


def run_tool(name: str, *args: str, cwd: Path) -> bytes:
    """Run a SUMO program and return what it prints. SUMO splits file lists at commas, so name files from ``cwd``."""
    command = [binary(name), "--xml-validation", "never", *args]
    done = subprocess.run(command, cwd=cwd, capture_output=True)
    if done.returncode:
        lines = decode(done.stderr, f"The message of {name}").splitlines()
        message = "\n".join(line for line in lines if "proj.db" not in line).strip()
        if "shared libraries" in message:
            message += f"\nOn Debian or Ubuntu: sudo apt-get install {SYSTEM_LIBRARIES}"
        raise SimulatorError(f"{'SUMO' if name == 'sumo' else name} stopped: {message}")
    return done.stdout


def write_xml(root: ET.Element, path: Path) -> None:
    """Write an indented XML document, all of it or none."""
    ET.indent(root, "    ")
    with atomic(path) as scratch:
        ET.ElementTree(root).write(scratch, encoding="utf-8", xml_declaration=True)


def element(parent: ET.Element, tag: str, **attributes: object) -> ET.Element:
    """Add a child with any values as attributes; write ``from_`` for ``from``."""
    return ET.SubElement(parent, tag, {name.rstrip("_"): str(value) for name, value in attributes.items()})


class Scratch:
    """A temporary folder that goes when this object does. A forked child leaves it to its parent."""

    _live: ClassVar["weakref.WeakSet[Scratch]"] = weakref.WeakSet()

    def __init__(self) -> None:
        self._live.add(self)
        self.path = Path(tempfile.mkdtemp(prefix="dynalane-"))
        self.remove = weakref.finalize(self, _remove, self.path, os.getpid())

    @classmethod
    def remove_all(cls) -> None:
        """Remove every folder now, for a process that is about to end without cleaning up."""
        for scratch in list(cls._live):
            scratch.remove()


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)
