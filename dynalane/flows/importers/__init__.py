"""Reading count files, as vendors and cities export them, into the count table."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dynalane.flows.importers.read_options import ReadOptions

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["ReadOptions", "read_counts", "read_together"]


def read_counts(path: str | os.PathLike[str], options: ReadOptions | None = None) -> "pd.DataFrame":
    """Read a CSV file or workbook of turning counts, and log what was read and what was left out.

    Returns:
        The count table of ``dynalane.flows.table``. Faulty counts stay in it, for later stages to name.
        Its ``attrs`` hold the summary's sentences as ``notes``, and ``unnamed_site`` if the file names no site.

    Raises:
        InputError: The file is broken or ambiguous. The message names the option that settles it.
    """
    return read_together([path], options)[0]


def read_together(
    paths: Sequence[str | os.PathLike[str]], options: ReadOptions | None = None
) -> list["pd.DataFrame"]:
    """``read_counts`` for files that share their options, as counts and a survey do: one may use each."""
    from dynalane.flows.importers.reader import read_files

    return read_files([Path(path) for path in paths], options or ReadOptions())
