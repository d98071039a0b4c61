"""From fine maps back to a count table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dynalane.flows.table import CLASSES, SOURCES, TABLE_TURNS
from dynalane.stdiff_bridge.junctions.day_counts import DayCounts
from dynalane.stdiff_bridge.model.maps import Array, Factor, from_blocks, to_blocks
from dynalane.sumo_networks.compass import SIDES


@dataclass(frozen=True, eq=False)
class FineRows:
    """Refined movements.

    Attributes:
        movements: ``[row]`` entries of ``MOVEMENTS``; -1 for a row that is not written.
        counts: ``[sample, day, 1, 1, row, slot]`` vehicles.
        heavy: The heavy vehicles among them, if the counts have classes.
        source: ``[day, 1, 1, row, slot]`` entries of ``SOURCES``.
    """

    movements: Array
    counts: Array
    heavy: Array | None
    source: Array


def heavy_among(fine: Array, heavy: Array, factor: Factor, rng: np.random.Generator) -> Array:
    """Pick each coarse cell's ``heavy`` vehicles at random from its ``fine`` ones.

    Where the number is missing, it is drawn from the detector's heavy share over the whole count.
    """
    blocks = to_blocks(fine, factor)
    vehicles = blocks.sum(axis=-1)
    known = np.isfinite(heavy)
    share = np.nansum(heavy, (0, 4), keepdims=True) / (vehicles[0] * known).sum((0, 4), keepdims=True).clip(1)
    left = np.where(known, heavy, rng.binomial(vehicles, share.clip(max=1))).astype(np.int64)
    picked = np.empty_like(blocks)
    for cell in range(blocks.shape[-1]):
        vehicles = vehicles - blocks[..., cell]
        picked[..., cell] = rng.hypergeometric(blocks[..., cell], vehicles, left)
        left = left - picked[..., cell]
    return from_blocks(picked, factor)


def assemble(site: str, daily: DayCounts, step: int, parts: list[FineRows], numbered: bool) -> pd.DataFrame:
    """The count table of the period of ``daily``, by sample, true time, movement and class."""
    slots = daily.minutes // step
    day, slot = np.nonzero(daily.wanted.repeat(slots, axis=1))
    times = daily.days[day] + (daily.origin_s + slot * step * 60).astype("timedelta64[s]")
    offset_s = np.zeros_like(slot) if daily.offset_s is None else daily.offset_s[day, slot // slots]
    order = np.argsort(times.astype(np.int64) - offset_s, kind="stable")
    day = day[order]
    slot = slot[order]
    times = times[order]
    offset_s = offset_s[order]

    movements = np.concatenate([part.movements for part in parts])
    rows = np.argsort(movements)[(movements < 0).sum() :]

    def gather(maps: list[Array]) -> Array:
        """``[..., time, movement, 1]`` from the parts' maps."""
        return np.concatenate(maps, axis=-2)[..., day[:, None], 0, 0, rows, slot[:, None], None]

    counts = gather([part.counts for part in parts])
    if daily.heavy is not None:
        heavy = gather([part.heavy for part in parts if part.heavy is not None])
        counts = np.concatenate([counts - heavy, heavy], axis=-1)

    def column(values: Array) -> Array:
        return np.broadcast_to(values, counts.shape).ravel()

    def words(names: tuple[str, ...], codes: Array) -> object:
        return pd.Index(names).array.take(column(codes))

    side, turn = np.divmod(movements[rows, None], len(TABLE_TURNS))
    table = {
        "site": words((site,), np.zeros(1, int)),
        "time": column(times.astype("datetime64[us]")[:, None, None]),
        "minutes": step,
        "approach": words(SIDES, side),
        "turn": words(TABLE_TURNS, turn),
        "count": pd.array(counts.ravel(), "Int64"),
    }
    if daily.heavy is not None:
        table["class"] = words(CLASSES, np.arange(len(CLASSES)))
    table["source"] = words(SOURCES, gather([part.source for part in parts]))
    if numbered:
        table["sample"] = column(np.arange(len(counts))[:, None, None, None])
    if daily.offset_s is not None:
        table["utc_offset"] = column(offset_s[:, None, None] // 60)
    return pd.DataFrame(table, copy=False)
