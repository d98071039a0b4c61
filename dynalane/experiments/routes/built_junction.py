"""Writing the flow file of a junction that Dynalane builds, from counts or a scenario."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dynalane.envs.scenarios.junction import JunctionScenario
from dynalane.envs.scenarios.load import load_scenario
from dynalane.envs.scenarios.overrides import Options
from dynalane.errors import InputError
from dynalane.experiments.export import export_episode, scenario_files
from dynalane.experiments.routes.refining import fine_counts, read_with_survey
from dynalane.files import guard_outputs, staged
from dynalane.flows.routes.sumo_counts import is_sumo_counts
from dynalane.flows.synthetic import PATTERNS
from dynalane.flows.table import select_site


def write_junction(
    source: str,
    out: Path,
    *,
    refining: Mapping[str, Any] | None = None,
    seed: int = 0,
    force: bool = False,
    **settings: Any,
) -> tuple[dict[str, Path], int]:
    """Write a built junction's episode as the flow file ``out``, and the files that go with it.

    Args:
        source: A count file, a scenario file or a built-in scenario.
        refining: Arguments of ``refine``. If there are any, the counts go through STDiff first.
        settings: Those of a scenario.

    Returns:
        The files, as ``scenario_files`` names them, and the number of vehicles.
    """
    files = scenario_files(out)
    refining = dict(refining or {})
    guard_outputs(*files.values(), inputs=[source, refining.get("survey")], force=force)
    if source in PATTERNS or source.lower().endswith(".toml"):
        if refining:
            raise InputError(f"`{next(iter(refining))}` does not apply: {source} is not a count file.")
        scenario = load_scenario(source, **settings)
    elif is_sumo_counts(source):
        raise InputError(f"{source} can only count the roads of a network. Give that with `network`.")
    elif refining:
        options = Options.of(settings)
        table, refining = read_with_survey(source, refining, options.reading)
        table = select_site(table, options.site)
        scenario = load_scenario(
            "day", counts=fine_counts(table, options, refining | {"seed": seed}), **settings
        )
    else:
        scenario = load_scenario("day", counts=Path(source), **settings)
    if not isinstance(scenario, JunctionScenario):
        raise InputError(f"{source} is not a scenario of one built junction.")
    guard_outputs(*files.values(), inputs=scenario.files_read(), force=force)
    with staged(out.parent) as stage:
        return files, export_episode(scenario, seed, stage / out.name).demand.total
