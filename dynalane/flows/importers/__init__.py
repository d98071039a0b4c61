"""Reading count files, as vendors and cities export them, into the count table."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from dynalane.flows.importers.options import ReadOptions

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["ReadOptions", "read_counts"]


def read_counts(path: str | os.PathLike[str], options: ReadOptions | None = None) -> "pd.DataFrame":
    """Read a CSV file or workbook of turning counts, and log what was read and what was left out.

    Returns:
        The count table of ``dynalane.flows.table``. Faulty counts stay in it, for later stages to name.

    Raises:
        InputError: The file is broken or ambiguous. The message names the option that settles it.
    """
    from dynalane.flows.importers.reader import read_file

    return read_file(Path(path), options or ReadOptions())
