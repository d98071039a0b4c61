"""Files of city grids: reading ``.npz`` and TaxiBJ's HDF5, and writing inferred maps."""

import logging
import math
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from dynalane.errors import InputError
from dynalane.files import atomic
from dynalane.stdiff_bridge.model.maps import Array, Factor, Maps, spread

log = logging.getLogger(__name__)

FORMAT = 1
MOST_CELLS = 20_000_000
_MOST_BYTES = 8 * MOST_CELLS + 50_000_000


@dataclass(frozen=True, eq=False)
class Grid:
    """A file of flow maps.

    Attributes:
        maps: Whole days; frames that the file lacks are missing.
        start: How long after midnight each day's first frame starts.
        land: ``[layer, height, width]`` static features, if the file has them.
    """

    maps: Maps
    start: np.timedelta64
    land: Array | None = None

    def times(self) -> Array:
        """``[day, frame]`` the start of each frame."""
        frames = self.maps.values.shape[1]
        return np.asarray(
            self.maps.days[:, None] + self.start + np.arange(frames) * np.timedelta64(1440 // frames, "m")
        )


def read_grid(path: Path) -> Grid:
    """Read ``flow`` and ``time`` from an ``.npz``, or ``data`` and ``date`` from a TaxiBJ-style HDF5 file."""
    try:
        flow, times, land = _read_hdf5(path) if h5py.is_hdf5(path) else _read_npz(path)
        flow = _counts(flow, len(times), path)
        return Grid(*_by_day(flow, times), _land(land, flow))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, TypeError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} cannot be read as flow maps in .npz or HDF5: {error}") from None


def write_grid(path: Path, coarse: Grid, estimate: Array, samples: Array, factor: Factor) -> None:
    """Write the fine maps inferred from ``coarse``, from its first frame with a count to its last."""
    gaps = np.isnan(coarse.maps.values).reshape(-1, *coarse.maps.values.shape[2:])
    counted = np.flatnonzero(~gaps.all(axis=(1, 2, 3)))
    kept = slice(counted[0], counted[-1] + 1)
    arrays = {
        "format": np.array(FORMAT),
        "time": coarse.times().ravel()[kept],
        "flow": estimate.reshape(-1, *estimate.shape[2:])[kept],
        "filled": spread(gaps, factor)[kept],
    }
    if len(samples):
        arrays["samples"] = samples.reshape(len(samples), -1, *estimate.shape[2:])[:, kept]
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def check_factor(maps: Maps, factor: Factor) -> None:
    """Refuse a factor that does not tile the fine maps."""
    height, width = maps.values.shape[-2:]
    if height % factor[0] or width % factor[1]:
        raise InputError(
            f"A `factor` of {factor[0]}x{factor[1]} does not divide maps of {height} by {width} cells."
        )


def slot_times(stamps: Array) -> Array:
    """Read TaxiBJ's ``YYYYMMDDss``, whose slots count from 01: half hours, or hours if none is past 24."""
    text = pd.Series(np.asarray(stamps).astype(str))
    if len(wrong := text[~text.str.fullmatch(r"\d{8}(?:0[1-9]|[1-3]\d|4[0-8])")]):
        raise InputError(f"the date {wrong.iloc[0]!r} is not YYYYMMDD followed by a slot from 01 to 48.")
    slots = text.str[8:].astype(int).to_numpy() - 1
    days = pd.to_datetime(text.str[:8], format="%Y%m%d").to_numpy()
    return np.asarray(days + slots * np.timedelta64(30 if slots.max() >= 24 else 60, "m"), "datetime64[m]")


def datasets(path: Path, *names: str) -> list[Array]:
    """Read arrays from an HDF5 file."""
    with h5py.File(path) as file:
        _require(names, [name for name in file if isinstance(file[name], h5py.Dataset)])
        _refuse_large(max(file[name].size for name in names))
        return [file[name][()] for name in names]


def _read_hdf5(path: Path) -> tuple[Array, Array, None]:
    flow, stamps = datasets(path, "data", "date")
    return flow, slot_times(stamps), None


def _read_npz(path: Path) -> tuple[Array, Array, Array | None]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
            _refuse_large(math.inf)
    with np.load(path, allow_pickle=False) as file:
        _require(("flow", "time"), file.files)
        if file.get("format", FORMAT) > FORMAT:
            raise InputError(f"it has format {file['format']}, which needs a newer Dynalane.")
        if file["time"].dtype.kind not in "MSU":
            raise InputError("`time` must hold datetime64 values, or text such as 2016-01-01T07:30.")
        return file["flow"], file["time"].astype("datetime64[m]"), file.get("land")


def _require(names: tuple[str, ...], present: list[str]) -> None:
    if absent := [name for name in names if name not in present]:
        raise InputError(f"it has no array `{absent[0]}`. It holds: {', '.join(present) or 'nothing'}.")


def _refuse_large(cells: float) -> None:
    if cells > MOST_CELLS:
        raise InputError(f"it is over the limit of {MOST_CELLS:,} cells in all frames. Split it by date.")


def _counts(flow: Array, frames: int, path: Path) -> Array:
    if flow.ndim not in (3, 4) or len(flow) != frames or not flow.size:
        raise InputError(
            f"the flows have shape {flow.shape}, not (time, channel, height, width) for its {frames} times."
        )
    flow = flow.astype(np.float32).reshape(frames, -1, *flow.shape[-2:])
    if (impossible := (flow < 0) | np.isinf(flow)).any():
        log.warning("%s: %d negative or infinite counts are treated as missing.", path, impossible.sum())
        flow[impossible] = np.nan
    if np.isnan(flow).all():
        raise InputError("every count is missing.")
    if (np.abs(flow - flow.round()) > 1e-3).any():
        log.warning("%s: flows are rounded to whole vehicles.", path)
    return flow.round()


def _by_day(flow: Array, times: Array) -> tuple[Maps, np.timedelta64]:
    if times.ndim != 1 or np.isnat(times).any():
        raise InputError("every frame needs one time.")
    if (repeated := pd.Index(times).duplicated()).any():
        raise InputError(f"{times[repeated][0]} has two frames. Use a clock without daylight saving.")
    minutes = times.astype(np.int64)
    step = int(np.gcd.reduce(np.diff(np.sort(minutes))))
    if not 0 < step <= 720 or 1440 % step:
        raise InputError(f"its frames are {step} minutes apart. A day must hold two or more, evenly spaced.")
    days, day = np.unique(times.astype("datetime64[D]"), return_inverse=True)
    shape = (len(days), 1440 // step, *flow.shape[1:])
    _refuse_large(math.prod(shape))
    values = np.full(shape, np.nan, np.float32)
    values[day, minutes % 1440 // step] = flow
    return Maps(days, values), np.timedelta64(int(minutes[0] % step), "m")


def _land(land: Array | None, flow: Array) -> Array | None:
    if land is None:
        return None
    if land.ndim not in (2, 3) or land.shape[-2:] != flow.shape[-2:] or not np.isfinite(land).all():
        raise InputError(
            f"`land` must be finite, with shape (layer, height, width) to match {flow.shape[-2:]}."
        )
    return land.astype(np.float32).reshape(-1, *flow.shape[-2:])
