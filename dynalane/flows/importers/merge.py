"""From records to the count table, with every vehicle counted once."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dynalane.errors import InputError
from dynalane.flows.importers.labels import TOTAL, meaning
from dynalane.flows.importers.notes import relabel
from dynalane.flows.importers.records import Records
from dynalane.flows.importers.streams import NO_SAMPLE, Stream
from dynalane.flows.importers.totals import SLIP_SHARE
from dynalane.flows.intervals import Flags, Ints, in_repeated_hour, spell
from dynalane.flows.table import CLASSES, TABLE_TURNS
from dynalane.sumo_networks.compass import SIDES

DEFAULT_SITE = "1"

_APPROACH = ("site", "sample", "approach")
_MOVEMENT = (*_APPROACH, "turn")
_CLASS = (*_MOVEMENT, "class")
_STREAM = (*_MOVEMENT, "kind", "vehicles", "part")
_MOST_TALLIED_REPEATS = 0.1


class Merger:
    """Drops repeats and totals from the records, and adds up the rest."""

    def __init__(self, records: Records) -> None:
        self._options = records.options
        self._notes = records.notes
        self._blocks = records.blocks
        streams = pd.DataFrame(list(records.streams), columns=Stream._fields)
        named = set(streams["site"]) - {""}
        has_name = bool(named)
        streams["site"] = streams["site"].replace("", named.pop() if len(named) == 1 else DEFAULT_SITE)
        streams["class"] = np.where(streams["kind"] == "heavy", "heavy", "car")
        self._streams = streams
        self.names_no_site = not has_name
        self._records = pd.concat(records.frames, ignore_index=True)
        records.frames.clear()
        if "offset_min" in self._records and self._records["offset_min"].hasnans:
            raise InputError("some tables have UTC offsets and others none. Choose one with `sheets`.")

    def table(self) -> pd.DataFrame:
        """The count table."""
        self._drop_peak_tables()
        self._complete_intervals()
        self._drop_summaries()
        self._drop_unknown_classes()
        self._settle_duplicates()
        self._drop_unused_parts()
        self._drop_class_groups()
        self._drop_included()
        self._drop_combined()
        self._drop_approach_totals()
        self._add_up()
        self._drop_longer_totals()
        self._refuse_overlaps()
        return self._as_table()

    def _of(self, values: pd.Series) -> np.ndarray:
        """Each record's entry in a column of the streams."""
        return np.asarray(values.to_numpy()[self._records["stream"].to_numpy()])

    def _groups(self, names: Sequence[str]) -> Ints:
        """A number that records share if they agree on ``names``, in their sorted order."""
        keys = list(zip(*(self._streams[name].tolist() for name in names), strict=True))
        numbers = {key: number for number, key in enumerate(sorted(set(keys)))}
        return np.asarray(
            np.array([numbers[key] for key in keys], np.int64)[self._records["stream"].to_numpy()]
        )

    def _true_minutes(self) -> Ints:
        """Each record's start, counted from the first."""
        minutes = self._records["local_s"].to_numpy() // 60
        if "offset_min" in self._records:
            minutes -= self._records["offset_min"].to_numpy()
        minutes -= minutes.min()
        return np.asarray(minutes)

    def _key(self, names: Sequence[str], *, lengths: bool = True) -> Ints:
        """A number that records share if they agree on ``names`` and on their interval."""
        key = self._true_minutes()
        key *= len(self._streams)
        key += self._groups(names)
        if lengths:
            key *= 1441
            key += self._records["minutes"].to_numpy()
        return key

    def _drop(self, dropped: Flags, topic: str = "") -> None:
        if dropped.any():
            if topic:
                firsts = self._records[dropped].drop_duplicates("block")
                self._notes.add(f"Left out, {topic}", *map(self._place, firsts.index))
            self._records = self._records[~dropped].reset_index(drop=True)

    def _place(self, record: int) -> str:
        block, row = (self._records[name].iat[record] for name in ("block", "row"))
        return self._blocks[int(block)].place(row)

    def _name(self, record: int) -> str:
        stream = self._streams.iloc[self._records["stream"].iat[record]]
        return f"{stream['approach']} {stream['turn']} at {spell(self._records['local_s'].iat[record])}"

    def _drop_peak_tables(self) -> None:
        peak = self._records["peak"].to_numpy()
        if peak.any():
            key = self._key(_STREAM, lengths=False)
            self._drop(peak & np.isin(key, key[~peak]), "peak tables that repeat other rows")

    def _complete_intervals(self) -> None:
        """Give a table too short to show its step the site's own, and move times that mark ends."""
        records = self._records
        if not records["minutes"].all():
            known = records["minutes"].where(records["minutes"] > 0)
            known = known.fillna(known.groupby(self._groups(["site"])).transform("min"))
            if known.hasnans:
                place = self._place(known.isna().argmax())
                raise InputError(f"{place}: the times do not show how long an interval is. Give `minutes`.")
            records["minutes"] = known.astype(np.int32)
        if records["mark_ends"].any():
            self._notes.add('Each time is read as the end of its interval; `time_marks="start"` changes that')
            records["local_s"] -= 60 * records["minutes"] * records["mark_ends"]

    def _drop_summaries(self) -> None:
        """Drop each table that other tables give in more detail: by shorter intervals, or by turns."""
        if len(self._blocks) < 2:
            return
        records = self._records
        detail = records["minutes"].to_numpy() * 2 + self._of(self._streams["turn"] == "all")
        if not np.ptp(detail):
            return
        finest = pd.Series(detail).groupby(records["block"]).transform("min").to_numpy()
        summaries = []
        for block in records["block"][finest > finest.min()].unique():
            own = (records["block"] == block).to_numpy()
            finer = (finest < finest[own][0]) & (detail < finest[own][0])
            classes = set(self._of(self._streams["kind"])[own]) & set(CLASSES)
            finer_kinds = set(self._of(self._streams["kind"])[finer])
            has_all_classes = classes <= finer_kinds or not finer_kinds <= set(CLASSES)
            if has_all_classes and self._is_summary(own, finer):
                summaries.append(block)
        self._drop_blocks(summaries, "tables that others give in more detail, from")

    def _is_summary(self, own: Flags, finer: Flags) -> bool:
        """Whether the ``finer`` records cover all of ``own``. If no class of theirs adds up to it, that is noted."""
        by_turn = not self._of(self._streams["turn"] == "all")[own].any()
        start = self._on_one_axis(_MOVEMENT if by_turn else _APPROACH)
        parts = np.flatnonzero(finer)[np.argsort(start[finer], kind="stable")]
        minutes, counts = (self._records[name].to_numpy() for name in ("minutes", "count"))
        first, last = (np.searchsorted(start[parts], start[own] + shift) for shift in (0, minutes[own]))
        stated = np.nan_to_num(counts[own])
        if stated[last == first].any() or (last == first).all():
            return False
        kinds = self._of(self._streams["kind"])[parts]
        vehicles = self._of(self._streams["vehicles"])[parts]
        choices = [kinds == kind for kind in set(kinds)] + [vehicles == name for name in set(vehicles)]
        misses = []
        for chosen in [*choices, np.isin(kinds, CLASSES), 1 * (kinds == TOTAL) - (kinds == "heavy")]:
            running = np.r_[0, np.nancumsum(counts[parts] * chosen, dtype=np.float64)]
            misses.append(np.abs(running[last] - running[first] - stated).sum())
        if min(misses) > SLIP_SHARE * stated.sum():
            topic = "Left out, tables that do not add up to the more detailed ones"
            self._notes.add(topic, self._place(int(own.argmax())), size=stated.sum())
        return True

    def _drop_unknown_classes(self) -> None:
        """Cars and heavy vehicles are all there is, so a table beside both that is not their sum is neither."""
        kinds = self._streams["kind"]
        if not {*CLASSES, ""} <= set(kinds):
            return
        records = self._records
        unnamed = pd.Series(self._of(kinds == "")).groupby(records["block"]).transform("all").to_numpy()
        cars, heavies = (self._sums(self._of(kinds == kind), unnamed, _MOVEMENT) for kind in CLASSES)
        tables = records[unnamed].assign(
            classed=cars + heavies, is_beside=~np.isnan(cars) | ~np.isnan(heavies)
        )
        unknown = []
        for block, rows in tables.groupby("block"):
            if (rows["is_beside"] | ~(rows["count"] > 0)).all() and (
                rows["count"] - rows["classed"]
            ).abs().sum():
                name = self._blocks[block].name
                topic = "Left out, tables that are not cars, heavy vehicles or their sum (see `labels`)"
                self._notes.add(topic, name or self._place(rows.index[0]), size=rows["count"].sum())
                unknown.append(block)
        self._drop_blocks(unknown)

    def _drop_blocks(self, blocks: list[int], topic: str = "") -> None:
        """Drop whole tables, and the streams that only they had."""
        if blocks:
            self._drop(self._records["block"].isin(blocks).to_numpy(), topic)
            used, self._records["stream"] = np.unique(self._records["stream"], return_inverse=True)
            self._streams = self._streams.iloc[used].reset_index(drop=True)

    def _settle_duplicates(self) -> None:
        key = self._key(_STREAM)
        ordered = np.sort(key)
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        if not repeated.size:
            return
        copies = self._records.assign(key=key)[np.isin(key, repeated)]
        conflict = copies.groupby("key")["count"].transform("nunique") > 1
        adding = self._additive(copies, conflict)
        if (conflict & ~adding).any() and not self._options.duplicates:
            self._refuse_conflict(copies[conflict & ~adding])
        rest = copies[~adding].iloc[:: -1 if self._options.duplicates == "last" else 1]
        rest = rest.sort_values("count", key=pd.Series.isna, kind="stable")
        self._drop(self._records.index.isin(rest.index[rest.duplicated("key")]), "repeated rows, from")

    def _additive(self, copies: pd.DataFrame, conflict: pd.Series) -> pd.Series:
        """Which copies count different vehicles."""
        if self._options.duplicates:
            return pd.Series(self._options.duplicates == "sum", copies.index)
        counted = (self._records["tally"] & (self._records["count"] > 0)).sum()
        tallied = copies["tally"] & (copies.duplicated("key").sum() <= _MOST_TALLIED_REPEATS * counted)
        if tallied.any():
            pairs = copies[tallied].duplicated("key").sum()
            self._notes.add(f"{pairs} rows repeat a time and movement, and are added; see `duplicates`")
        autumn = conflict & False
        if "offset_min" not in copies:
            hour = copies["local_s"] // 3600
            disputed = conflict.groupby(hour).transform("mean") > 0.25
            alone = ~(hour + 1).isin(hour) & ~(hour - 1).isin(hour)
            autumn = in_repeated_hour(copies["local_s"].to_numpy()) & disputed & alone
            if autumn.any():
                self._notes.add("Both passes of the hour that repeats in autumn are added together")
        return tallied | autumn

    def _refuse_conflict(self, copies: pd.DataFrame) -> None:
        pair = copies[copies["key"] == copies["key"].iat[0]].dropna(subset="count").drop_duplicates("count")
        first, second = (f"{pair['count'].iat[k]:.0f} ({self._place(pair.index[k])})" for k in (0, 1))
        sheets = [self._blocks[block].name for block in pair["block"].iloc[:2]]
        if sheets[0] != sheets[1]:
            unnamed = sheets[0] if meaning(sheets[1]).kind and not meaning(sheets[0]).kind else sheets[1]
            advice = (
                f"Say what a sheet holds, as in {relabel(unnamed, 'trucks', 'ignore')}, or choose `sheets`."
            )
        else:
            advice = (
                "If a column or title tells them apart, relabel it as site, lane or trucks with `labels`. "
                'Otherwise choose `duplicates="first"`, `duplicates="last"` or `duplicates="sum"`.'
            )
        raise InputError(
            f"conflicting duplicates: {self._name(pair.index[0])} is both {first} and {second}. {advice}"
        )

    def _drop_unused_parts(self) -> None:
        """A lane or class that never has a value must not make its movement's sum missing."""
        has_value = self._records["count"].notna().to_numpy()
        used = pd.Series(np.bincount(self._records["stream"][has_value], minlength=len(self._streams)) > 0)
        stream_used, movement_used = (
            used.groupby([self._streams[name] for name in names]).transform("any")
            for names in (_STREAM, _MOVEMENT)
        )
        self._drop(self._of(movement_used & ~stream_used))

    def _drop_class_groups(self) -> None:
        """Drop a class such as "Heavy" where it is the sum of the other heavy classes."""
        for kind in CLASSES:
            of_kind = self._streams["kind"] == kind
            names = self._streams["vehicles"][of_kind].unique()
            for name in names if len(names) > 2 else ():
                own = self._of(of_kind & (self._streams["vehicles"] == name))
                others = self._sums(self._of(of_kind) & ~own, own, _MOVEMENT)
                counts = self._records["count"][own].to_numpy()
                if np.count_nonzero(counts) > 3 and np.array_equal(
                    np.nan_to_num(others), np.nan_to_num(counts)
                ):
                    self._drop(own, f"{name}, the sum of other classes")
                    break

    def _sums(self, parts: Flags, wholes: Flags, names: Sequence[str]) -> np.ndarray:
        """For each of ``wholes``, the sum of the ``parts`` that share ``names`` and its interval, or NaN."""
        key = self._key(names)
        sums = self._records["count"][parts].groupby(key[parts]).sum(min_count=1)
        return np.asarray(sums.reindex(key[wholes]), np.float32)

    def _drop_included(self) -> None:
        """Where no table names a class, one titled as the total includes the others."""
        kinds = self._streams["kind"]
        if set(kinds) == {TOTAL, ""}:
            key, total = self._key(_MOVEMENT), self._of(kinds == TOTAL)
            self._drop(~total & np.isin(key, key[total]), "tables that the total includes, from")

    def _drop_combined(self) -> None:
        """Where classes are given one by one, drop their total, or keep the cars that only it counts."""
        kinds = self._streams["kind"]
        if kinds.isin(CLASSES).nunique() == 1:
            return
        combined = self._of(~kinds.isin(CLASSES))
        cars, heavies = (self._sums(self._of(kinds == kind), combined, _MOVEMENT) for kind in CLASSES)
        classed = ~(np.isnan(cars) & np.isnan(heavies))
        at = np.flatnonzero(combined)[classed]
        surplus = self._records["count"].to_numpy()[at] - np.nansum([cars, heavies], axis=0)[classed]
        is_total, has_cars = self._of(kinds == TOTAL)[at], (kinds == "car").any()
        unexplained = np.where(is_total, (surplus < 0) & ~has_cars, np.abs(surplus) > 0)
        if unexplained.any():
            record = at[unexplained.argmax()]
            sheet = self._blocks[self._records["block"].iat[record]].name or "TITLE"
            raise InputError(
                f"{self._place(record)}: {self._name(record)} has no class, and is not the sum of the "
                f"classes. Say what the table holds with {relabel(sheet, 'cars', 'trucks', 'total', 'ignore')}."
            )
        if not has_cars:
            self._records.loc[at[is_total], "count"] = surplus[is_total]
            at = at[~is_total]
        elif excess := np.nansum(surplus):
            self._notes.add(f"The totals differ by {excess:+.0f} from the motor classes, which are used")
        self._drop(self._records.index.isin(at), "totals of the classes, from")

    def _drop_approach_totals(self) -> None:
        whole = self._streams["turn"] == "all"
        if whole.any() and not whole.all():
            key, is_whole = self._key(_APPROACH), self._of(whole)
            turning = ~is_whole & self._records["count"].notna().to_numpy()
            covered = np.isin(key, key[turning]) | (
                np.isin(key, key[~is_whole]) & ~(self._records["count"] > 0)
            )
            self._drop(is_whole & np.asarray(covered), "totals of approaches, from")

    def _add_up(self) -> None:
        """Sort the records, and add those of one movement and class. A missing part makes a missing sum."""
        streams = self._streams
        order = (
            streams["approach"].map(SIDES.index),
            streams["turn"].map(TABLE_TURNS.index),
            streams["class"],
        )
        key = self._true_minutes()
        key += self._groups(["site", "sample"]) * (key.max() + 1)
        key *= len(streams)
        key += self._of(streams.groupby(list(order)).ngroup())
        key *= 1441
        key += self._records["minutes"].to_numpy()
        by_key = np.argsort(key, kind="stable")
        key = key[by_key]
        firsts = np.flatnonzero(np.r_[True, key[1:] != key[:-1]])
        del key
        counts = np.add.reduceat(self._records.pop("count").to_numpy()[by_key], firsts)
        kept = by_key[firsts]
        names = [name for name in self._records if name not in ("peak", "tally", "mark_ends")]
        columns = {name: self._records.pop(name).to_numpy()[kept] for name in names}
        self._records = pd.DataFrame({**columns, "count": counts}, copy=False)

    def _drop_longer_totals(self) -> None:
        """Drop hourly and daily totals: longer intervals that equal the sum of shorter ones within them."""
        for length in sorted(self._records["minutes"].unique())[1:]:
            for names in (_CLASS, _MOVEMENT, _APPROACH):
                minutes, counts = (self._records[name].to_numpy() for name in ("minutes", "count"))
                start = self._on_one_axis(names)
                short = np.flatnonzero(minutes < length)
                short = short[np.argsort(start[short], kind="stable")]
                running = np.r_[0, np.nancumsum(counts[short], dtype=np.float64)]
                first, last = (np.searchsorted(start[short], start + shift) for shift in (0, length))
                is_sum = (minutes == length) & (last > first) & (running[last] - running[first] == counts)
                if names == _APPROACH:
                    is_sum &= self._of(self._streams["turn"] == "all")
                self._drop(is_sum, "totals over longer intervals, from")

    def _on_one_axis(self, names: Sequence[str]) -> Ints:
        """Start times, with each group's a day and more after the last of the group before."""
        start = self._true_minutes()
        start += self._groups(names) * (start.max() + 1441)
        return start

    def _refuse_overlaps(self) -> None:
        start = self._on_one_axis(_CLASS)
        order = np.argsort(start, kind="stable")
        overlaps = np.diff(start[order]) < self._records["minutes"].to_numpy()[order[:-1]]
        if overlaps.any():
            first, second = order[overlaps.argmax() :][:2]
            raise InputError(
                f"{self._place(second)}: {self._name(second)} overlaps the interval of "
                f"{self._records['minutes'].iat[first]} minutes at {self._place(first)}. "
                "Remove one of them, or check `minutes`."
            )

    def _as_table(self) -> pd.DataFrame:
        records, streams = self._records, self._streams
        stream, counts = records["stream"].to_numpy(), records["count"].to_numpy()
        used = streams.iloc[pd.unique(stream)]
        missing = np.isnan(counts)
        columns = {
            "site": streams["site"].array.take(stream),
            "time": records["local_s"].to_numpy().view("datetime64[s]"),
            "minutes": records["minutes"].to_numpy(np.int64),
            "approach": streams["approach"].array.take(stream),
            "turn": streams["turn"].array.take(stream),
            "count": pd.arrays.IntegerArray(np.where(missing, 0, counts).astype(np.int64), missing),
        }
        if streams["kind"].isin(CLASSES).any():
            columns["class"] = streams["class"].array.take(stream)
        if (used["source"] != "").any():
            columns["source"] = streams["source"].replace("", "observed").array.take(stream)
        if (used["sample"] != NO_SAMPLE).any():
            samples = streams["sample"]
            if (used["sample"] == NO_SAMPLE).any():
                samples = samples.astype("Int64").mask(samples == NO_SAMPLE)
            columns["sample"] = samples.array.take(stream)
        if "offset_min" in records:
            columns["utc_offset"] = records["offset_min"].to_numpy(np.int64)
        return pd.DataFrame(columns, copy=False)
