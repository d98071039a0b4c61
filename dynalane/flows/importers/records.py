"""Taking the counts out of blocks, as one record per cell."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynalane.errors import InputError
from dynalane.flows.importers import labels
from dynalane.flows.importers.blocks import Block, Column
from dynalane.flows.importers.captions import Caption
from dynalane.flows.importers.notes import Notes
from dynalane.flows.importers.read_options import ReadOptions
from dynalane.flows.importers.sheets import MAX_COUNTS, Codes, Sheet, refuse_over
from dynalane.flows.importers.stamps import Stamps
from dynalane.flows.importers.streams import ROW_LABELS, CellLabels, LeftOut, Stream, UnclearError
from dynalane.flows.importers.timeline import Timeline, Times
from dynalane.flows.importers.totals import TotalsCheck
from dynalane.flows.intervals import Flags, Ints

_SUMMARY_ROW = re.compile(
    r"tot|sum|peak|phf|%|av(?:g|erage)|hour|factor|pk|\bmins?\b|break|ignore|^(?:am|mid|pm)\b", re.IGNORECASE
)
_QUIET_VEH = 2
_SPARSE_SHARE = 0.9
_LONGEST_SILENCE_S = 15 * 60
_MOST_VEHICLES = 10**7  # beyond any count, and exact in a float32

Counts = NDArray[np.float32]


@dataclass
class Records:
    """The counts of a file, gathered block by block.

    Attributes:
        streams: The number of each stream.
        blocks: Each block's sheet, emptied of its cells, to name places by.
        frames: For each block: ``stream``, ``local_s``, ``minutes``, ``count`` (NaN is missing), ``block``,
            ``row``, ``peak`` (titled as a peak period), ``tally`` (in a list without zeros), ``mark_ends``
            and perhaps ``offset_min``.
    """

    options: ReadOptions
    notes: Notes
    totals: TotalsCheck
    streams: dict[Stream, int] = field(default_factory=dict)
    blocks: list[Sheet] = field(default_factory=list)
    frames: list[pd.DataFrame] = field(default_factory=list)

    def add(
        self, block: Block, stamps: Stamps, captions: dict[int, Caption], day_s: Callable[[Caption], int]
    ) -> None:
        """Read a block. ``day_s`` gives the day of rows that have only their caption to date them."""
        timed = stamps.timed(block.rows)
        rows = block.rows[timed]
        columns = self._count_columns(block, rows, stamps.column)
        refuse_over(sum(map(len, self.frames)) + len(rows) * len(columns), MAX_COUNTS, "counts")
        block = replace(
            block, fields={name: at for name, at in block.fields.items() if _holds(name, at, stamps)}
        )
        groups = _Groups(block, rows, captions)
        streams = self._streams(block, rows, columns, groups)[groups.of_row]
        if (streams < 0).all():
            return
        self._pass_over(block, timed, stamps.column, columns)

        timeline = Timeline(block, rows, stamps, self.options, self.notes)
        times = timeline.read(groups.series(), groups.sites(), lambda: groups.each(day_s, np.int64))
        if not times.minutes.all():
            titled = groups.each(lambda caption: int(caption.minutes or 0), np.int32)
            times = times._replace(minutes=np.where(times.minutes, times.minutes, titled))
        counts = self._counts(block, rows, columns, streams >= 0)
        for total in self.totals.columns(block, rows, columns):
            self.notes.add("Left out, totals", total.name)
            streams[:, columns.index(total)] = -1
        if not block.is_long:
            self.totals.rows(block, timed, [c for k, c in enumerate(columns) if (streams[:, k] >= 0).any()])
        frame = _frame(
            streams, counts, times, rows, groups.each(lambda caption: bool(caption.peak), np.bool_)
        )
        if len(columns) == 1 and block.is_long:
            frame = self._with_omitted_zeros(frame, is_count_table="minutes" in block.fields)
        self.frames.append(frame.assign(block=np.int32(len(self.blocks))))
        self.blocks.append(replace(block.sheet, texts=[], codes=block.sheet.codes[:0].copy()))

    def _count_columns(self, block: Block, rows: Ints, time_at: int) -> list[Column]:
        """The columns that say something about traffic; any other with content is noted."""
        by_column = [column.at for column in block.columns if column.says.side or column.says.turn]
        lowest = block.sheet.cells(block.header)
        columns = []
        for column in block.columns:
            says = column.says
            is_count = labels.field(lowest[column.at]) == "count"
            if column.at == time_at:
                continue
            among_counts = column.name and by_column and by_column[0] < column.at < by_column[-1]
            if (
                says.side
                or says.turn
                or says.kind
                or among_counts
                or (is_count and (block.is_long or not by_column))
            ):
                columns.append(column)
            elif not column.name and self._may_be_a_turn(block, rows, column):
                raise InputError(
                    f"{block.sheet.place(rows[0], column.at)}: this column of counts has no header. Give each "
                    "column below an approach its turn, or the header ignore."
                )
            elif block.sheet.codes[rows, column.at].any():
                self.notes.add(
                    "Left out, other columns", column.name or f"column {column.at + 1} (no header)"
                )
        return columns

    def _may_be_a_turn(self, block: Block, rows: Ints, column: Column) -> bool:
        """Whether a column of numbers lies between approaches that have no turns, as under a merged header."""
        sided = [other for other in block.columns if other.says.side]
        if not sided or any(other.says.turn for other in sided) or not sided[0].at < column.at < sided[-1].at:
            return False
        return bool(np.isfinite(block.sheet.numbers(rows, [column.at])).mean() > 0.5)

    def _streams(self, block: Block, rows: Ints, columns: list[Column], groups: "_Groups") -> Codes:
        """``[groups, columns]`` stream numbers; -1 where left out."""
        numbers = np.full((len(groups.labels), len(columns)), -1, np.int32)
        for k, column in enumerate(columns):
            left_out: dict[LeftOut, list[int]] = {}
            for group, (row, caption) in enumerate(zip(groups.labels, groups.captions, strict=True)):
                try:
                    stream = CellLabels(column, row, caption, self.options.compass).stream(self.notes)
                except UnclearError as error:
                    self._refuse_if_used(block, rows[groups.of_row == group], column, error)
                    stream = LeftOut("unclear labels with no vehicles", column.name, is_counted=False)
                if isinstance(stream, LeftOut):
                    left_out.setdefault(stream, []).append(group)
                else:
                    numbers[group, k] = self.streams.setdefault(stream, len(self.streams))
            for (topic, name, is_counted), own in left_out.items():
                own_rows = rows if len(own) == len(numbers) else rows[np.isin(groups.of_row, own)]
                size = block.sheet.total(own_rows, column.at) if is_counted else 0
                self.notes.add(f"Left out, {topic}", name, size=size)
        return numbers

    def _refuse_if_used(self, block: Block, rows: Ints, column: Column, error: UnclearError) -> None:
        counts = block.sheet.numbers(rows, [column.at])[:, 0]
        busy = (np.isfinite(counts) | block.is_long) & (counts != 0)
        if busy.any():
            raise InputError(f"{block.sheet.place(rows[busy.argmax()], column.at)}: {error}") from None

    def _pass_over(self, block: Block, timed: Flags, time_at: int, columns: list[Column]) -> None:
        """Note the rows without a time, which are summaries, unless the time is only mistyped."""
        untimed, last_timed = block.rows[~timed], block.rows[timed][-1]
        counts = block.sheet.numbers(untimed, [column.at for column in columns])
        filled = np.isfinite(counts).sum(axis=1)
        for row in untimed[2 * filled > len(columns) // 2].tolist():
            cells = block.sheet.cells(row)
            label = " ".join(cell for cell in cells[: max(columns[0].at, time_at + 1)] if cell)
            is_titled = labels.field(cells[0]) or cells[0].endswith(":")
            among_times = row < last_timed and labels.meaning(cells[time_at]).rest
            mistyped = re.search(r"\d", cells[time_at]) or among_times or (label and block.is_long)
            if mistyped and not _SUMMARY_ROW.search(label) and not is_titled:
                raise InputError(f"{block.sheet.place(row, time_at)}: {cells[time_at]!r} is not a time.")
            if not is_titled:
                self.notes.add("Left out, rows without a time", label or block.sheet.place(row))

    def _counts(self, block: Block, rows: Ints, columns: list[Column], used: Flags) -> Counts:
        places = [column.at for column in columns]
        counts = block.sheet.numbers(rows, places)
        counts[~used] = np.nan
        wrong = np.abs(counts) > _MOST_VEHICLES
        if wrong.any():
            row, k = np.argwhere(wrong)[0]
            text = block.sheet.cells(rows[row])[places[k]]
            raise InputError(
                f"{block.sheet.place(rows[row], places[k])}: {text!r} is not a count. A count is a whole "
                "number of vehicles, with no dot between thousands; a missing one is an empty cell."
            )
        blank = (block.sheet.codes[rows[:, None], places] == 0) & used
        if not blank.any() or self.options.blanks == "missing":
            return counts
        if self.options.blanks == "zero":
            counts[blank] = 0
        elif len(columns) > 1 and _blanks_are_zeros(counts, blank):
            self.notes.add("The file writes no zeros, so empty cells are read as 0; see `blanks`")
            counts[blank & ~np.isnan(counts).all(axis=1, keepdims=True)] = 0
        return counts

    def _with_omitted_zeros(self, frame: pd.DataFrame, *, is_count_table: bool) -> pd.DataFrame:
        """Put back the zeros that a long list leaves out, wherever the site was being counted."""
        guessing = self.options.blanks is None
        if self.options.blanks == "missing" or (guessing and (is_count_table or frame["count"].min() != 1)):
            return frame
        streams = pd.DataFrame(list(self.streams))
        site, movement = (
            streams.groupby(names).ngroup().to_numpy()[frame["stream"]]
            for names in (["site", "sample"], ["site", "sample", "approach", "turn"])
        )
        zeros = [_absent(rows) for _, rows in frame.assign(movement=movement).groupby(site)]
        added = sum(map(len, zeros))
        if guessing and len(frame) > _SPARSE_SHARE * (len(frame) + added):
            return frame
        self.notes.add("The file leaves out zeros, so absent rows are read as 0; see `blanks`")
        return pd.concat([frame, *zeros], ignore_index=True).assign(tally=True)


class _Groups:
    """The rows of a block, grouped by their labels and captions."""

    def __init__(self, block: Block, rows: Ints, captions: dict[int, Caption]) -> None:
        codes = {name: block.sheet.codes[rows, at] for name, at in block.fields.items() if name in ROW_LABELS}
        for name in codes.keys() & {"site", "site name", "approach", "direction"}:
            if not codes[name].all():  # written once, above the rows that it covers
                codes[name] = codes[name][np.maximum.accumulate(np.arange(len(rows)) * (codes[name] > 0))]
        caption_of = np.searchsorted(list(captions), rows) - 1
        key = caption_of
        for column in codes.values():
            key = pd.factorize(key * len(block.sheet.texts) + column)[0]
        self.of_row: Codes = pd.factorize(key)[0].astype(np.int32)
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(self.of_row), prepend=-1))
        self.labels = [{name: block.sheet.texts[codes[name][row]] for name in codes} for row in firsts]
        if "turn" in codes and not codes.keys() & {"approach", "direction"}:
            for row, turn in zip(
                self.labels, labels.in_context([row["turn"] for row in self.labels]), strict=True
            ):
                row["turn"] = turn
        self.captions = [*map(list(captions.values()).__getitem__, caption_of[firsts])]

    def each(self, value: Callable[[Caption], int], dtype: type[np.generic]) -> NDArray[Any]:
        return np.array([value(caption) for caption in self.captions], dtype)[self.of_row]

    def series(self) -> Codes:
        pairs = zip(self.labels, self.captions, strict=True)
        return self._numbered([(*row.values(), *caption) for row, caption in pairs])

    def sites(self) -> Codes:
        pairs = zip(self.labels, self.captions, strict=True)
        return self._numbered(
            [(row.get("site"), row.get("site name"), c.code, c.name, c.peak) for row, c in pairs]
        )

    def _numbered(self, keys: list[tuple[str | None, ...]]) -> Codes:
        numbers = {key: number for number, key in enumerate(keys)}
        return np.array([numbers[key] for key in keys], np.int32)[self.of_row]


def _holds(name: str, at: int, stamps: Stamps) -> bool:
    """Whether a column holds what its header says: "Direction" may label the header row, above the times."""
    return at != stamps.column or name not in ROW_LABELS


def _blanks_are_zeros(counts: Counts, blank: Flags) -> bool:
    """Whether no zero is written, and blanks are common and keep to columns with quiet intervals."""
    least = np.fmin.reduce(counts)
    partly_blank = blank[~np.isnan(counts).all(axis=1)].any(axis=0) & ~np.isnan(least)
    if (counts == 0).any() or not partly_blank.any():
        return False
    return bool(np.median(least[partly_blank]) <= _QUIET_VEH and blank[:, partly_blank].sum() > 2)


def _frame(streams: Codes, counts: Counts, times: Times, rows: Ints, peak: Flags) -> pd.DataFrame:
    used = streams >= 0
    by_row: dict[str, Any] = {
        "local_s": times.local_s,
        "minutes": times.minutes,
        "row": rows.astype(np.int32),
        "peak": peak,
    }
    if times.offset_min is not None:
        by_row["offset_min"] = times.offset_min
    repeats = used.sum(axis=1)
    columns = {name: np.repeat(values, repeats) for name, values in by_row.items()}
    frame = pd.DataFrame({"stream": streams[used], "count": counts[used], **columns}, copy=False)
    return frame.assign(tally=False, mark_ends=times.mark_ends)


def _absent(rows: pd.DataFrame) -> pd.DataFrame:
    """Zero records for one site's movements, in its counted intervals and in short silences between them."""
    true_s = (
        rows["local_s"] - 60 * rows["offset_min"].astype(np.int64)
        if "offset_min" in rows
        else rows["local_s"]
    )
    rows = rows.assign(true_s=true_s)
    seen = rows.drop_duplicates("true_s").sort_values("true_s")
    step_s = np.maximum(seen["minutes"].to_numpy(np.int64), 1) * 60
    to_next_s = np.r_[np.diff(seen["true_s"]), step_s[-1]]
    repeats = np.where(to_next_s - step_s < _LONGEST_SILENCE_S, np.maximum(to_next_s // step_s, 1), 1)
    times = seen.loc[seen.index.repeat(repeats)].drop(columns=["stream", "movement"])
    shift_s = times.groupby(level=0).cumcount().to_numpy() * np.repeat(step_s, repeats)
    times = times.assign(local_s=times["local_s"] + shift_s, true_s=times["true_s"] + shift_s)
    movements = rows.drop_duplicates("movement")[["stream", "movement"]]
    refuse_over(len(times) * len(movements), MAX_COUNTS, "counts")
    every = times.merge(movements, how="cross")
    pairs, present = (pd.MultiIndex.from_frame(frame[["true_s", "movement"]]) for frame in (every, rows))
    return every[~pairs.isin(present)].drop(columns=["true_s", "movement"]).assign(count=np.float32(0))
