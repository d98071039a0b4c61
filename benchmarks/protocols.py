"""The RESCO and CityFlow tables: our controllers under each benchmark's protocol, beside the published figures.

    python benchmarks/protocols.py DATA --out runs/protocols [--maps cologne1 hangzhou] [--controller runs/mine]

DATA holds the maps at any depth: RESCO's as NAME.sumocfg, and CityFlow's as NAME/roadnet*.json with NAME/flow*.json,
gzipped or not. Those that are not there are left out. Name the same --out again to resume.
"""

import argparse
import logging
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import dynalane
from dynalane.errors import DynalaneError
from dynalane.experiments.statistics import Estimate


class Table(NamedTuple):
    """One benchmark: its measure, our rules for it, and what has been published for each of its maps."""

    title: str
    measure: str
    rules: tuple[str, ...]
    headings: tuple[str, ...]
    published: dict[str, tuple[str, ...]]
    caveat: str


TABLES = {
    "resco": Table(
        "RESCO: delay in seconds",
        "delay_s",
        ("native", "max-pressure", "advanced-mp"),
        ("Published: fixed time", "Published: best learner"),
        {
            "cologne1": ("56.6", "26.1 (IDQN)"),
            "cologne3": ("46.4", "22.1 (IPPO)"),
            "cologne8": ("63.8", "21.6 (IPPO)"),
            "ingolstadt1": ("39.4", "20.9 (IPPO)"),
            "ingolstadt7": ("91.3", "31.2 (IDQN)"),
            "ingolstadt21": ("133.1", "59.6 (IDQN)"),
            "grid4x4": ("", "32.9 (IDQN)"),
            "arterial4x4": ("", "565 (MAT, 15 s steps)"),
        },
        "These compare only roughly. RESCO's figures are from SUMO 1.9, and `native` runs the same programmes as its "
        "fixed time, so the gap between those two columns shows how far figures differ under the same control. "
        "Its learners are each map's best training episode; ours are means over seeds that no tuning used, and count "
        "every vehicle that was due. arterial4x4's learner is as quoted by CoSLight.",
    ),
    "cityflow": Table(
        "CityFlow: average travel time in seconds",
        "travel_s",
        ("webster", "max-pressure", "advanced-mp"),
        (
            "Published: fixed time",
            "Published: max-pressure",
            "Published: Advanced-MP",
            "Published: Advanced-CoLight",
        ),
        {"jinan": ("428", "274", "254", "246"), "hangzhou": ("496", "289", "279", "270")},
        "Compare the order of the controllers, not the seconds. The published figures (Zhang et al., ICML 2022, "
        "transcribed at second hand) are from CityFlow, another simulator; ours are from the same roads and trips "
        "imported into SUMO. `webster` is a fixed-time plan fitted to the demand, which theirs is not.",
    ),
}


def find_map(name: str, data: Path, out: Path) -> Path | None:
    """A map's configuration. CityFlow's files are imported into ``out`` first."""
    imported = out / "maps" / name
    for folder in sorted(data.rglob(name)):
        files = [sorted(folder.glob(f"{kind}*.json*")) for kind in ("roadnet", "flow")]
        if all(files):
            if not imported.exists():
                dynalane.import_cityflow(files[0][0], files[1][0], imported)
            return imported / "scenario.sumocfg"
    return min((*data.rglob(f"{name}.sumocfg"), *data.rglob(f"{name}/run.sumocfg")), default=None)


def cell(row: pd.Series, measure: str) -> str:
    """A mean with its interval, where there are seeds enough for one."""
    text = Estimate(*row[[measure, f"{measure}_low", f"{measure}_high"]]).text(".1f")
    return text + (f", jammed in {row['jammed']:.0f}" if row["jammed"] else "")


def print_table(table: Table, summary: pd.DataFrame, maps: list[str]) -> None:
    controllers = list(summary["controller"].unique())
    rows = summary.set_index(["scenario", "controller"])
    lines = [["Map", *(f"`{name}`" for name in controllers), *table.headings]]
    lines.append(["---"] * len(lines[0]))
    for name in maps:
        lines.append(
            [name, *(cell(rows.loc[name, one], table.measure) for one in controllers), *table.published[name]]
        )
    print(
        f"## {table.title}\n", *(f"| {' | '.join(line)} |" for line in lines), f"\n{table.caveat}\n", sep="\n"
    )


def main() -> None:
    known = [name for table in TABLES.values() for name in table.published]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--maps", nargs="+", choices=known, default=known)
    parser.add_argument("--controller", action="append", default=[], help="one more, as bench takes it")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--engine", default="sumo")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--tune", action=argparse.BooleanOptionalAction, default=True)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("dynalane").setLevel(logging.INFO)
    paths = {name: find_map(name, arguments.data, arguments.out) for name in arguments.maps}
    if not any(paths.values()):
        parser.error(f"{arguments.data} has none of {', '.join(paths)}.")
    for protocol, table in TABLES.items():
        maps = {name: path for name, path in paths.items() if path and name in table.published}
        if maps:
            options = {name: vars(arguments)[name] for name in ("seeds", "engine", "jobs", "tune")}
            controllers = [*table.rules, *arguments.controller]
            folder = arguments.out / protocol
            result = dynalane.bench(
                folder, controllers, maps, protocol=protocol, keep_earlier=False, **options
            )
            print_table(table, result.summary, list(maps))
    rules = "tuned to each map" if arguments.tune else "with their default parameters"
    print(
        f"Ours: {arguments.seeds} seed(s) on the {arguments.engine} engine, with 95% intervals; rules {rules}."
    )


if __name__ == "__main__":
    try:
        main()
    except DynalaneError as error:
        raise SystemExit(str(error)) from None
