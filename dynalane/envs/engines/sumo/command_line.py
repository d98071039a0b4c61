"""The options that SUMO is started with. They never depend on the controller.

From weakest to strongest: our defaults, the user's configuration, the episode's own, the user's ``sumo_args``.
"""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from dynalane.envs.engines.base import EngineOptions
from dynalane.envs.engines.sumo.overlay import VIEW_SETTINGS
from dynalane.envs.engines.sumo.trips import KEPT_AFTER_ARRIVAL_S
from dynalane.envs.episode import Episode
from dynalane.errors import InputError
from dynalane.sumo_networks.config import SYNONYMS
from dynalane.sumo_networks.xml_files import seconds

_DEFAULTS = {
    "--time-to-teleport": "-1",
    "--collision.action": "warn",
    "--precision": "4",
    "--xml-validation": "never",
    "--xml-validation.routes": "never",
}
_GUI_DEFAULTS = {"--window-size": "1000,900", "--gui-settings-file": str(VIEW_SETTINGS)}
_GUI_UNDER_CONTROL = {"--start": "true", "--quit-on-end": "true"}
_NO_PROGRESS = {"--no-step-log": "true", "--duration-log.disable": "true"}
_FOR_MEASURES = {
    "--device.tripinfo.probability": "1",
    "--device.tripinfo.deterministic": "true",  # draws no random number, so other devices go where they would
    "--keep-after-arrival": str(KEPT_AFTER_ARRIVAL_S),
}
_EPISODES_OWN = ("--step-length", "--net-file", "--configuration-file", "--begin", "--end")
_LOG = "errors.log"
_FILE_LISTS = ("--additional-files", "--route-files")
_MAX_DEPART_DELAY = "--max-depart-delay"
_LONG_NAMES = {
    "-c": "--configuration-file",
    "-g": "--gui-settings-file",
    "-Q": "--quit-on-end",
    "-S": "--start",
    "-W": "--no-warnings",
    "-X": "--xml-validation",
    **{"-" * min(len(name), 2) + name: f"--{option}" for name, option in SYNONYMS.items()},
}


class CommandLine(NamedTuple):
    """SUMO's options, and the one that is taken out of them because ``Trips`` carries it out."""

    words: list[str]
    error_log: Path
    max_depart_delay_s: float | None


def users_words(sumo_args: Sequence[str]) -> list[str]:
    """The user's options as separate words, with long names. Those that would break an episode are refused."""
    if isinstance(sumo_args, str):
        raise InputError('`sumo_args` is a list of words, such as ["--tripinfo-output", "trips.xml"].')
    split = (word.split("=", 1) if word.startswith("--") else [word] for word in map(str, sumo_args))
    words = [_LONG_NAMES.get(word, word) for parts in split for word in parts]
    changed = {
        option for option, value in pairwise([*words, ""]) if _FOR_MEASURES.get(option, value) != value
    }
    if clash := changed | set(words) & set(_EPISODES_OWN):
        raise InputError(
            f"SUMO's {min(clash)} cannot be given in `sumo_args`: the scenario or the measures set it."
        )
    return words


def command_line(episode: Episode, options: EngineOptions, folder: Path, prefix: str) -> CommandLine:
    """The options that load ``episode``, whose files are written to ``folder``.

    Args:
        prefix: Goes before the name of every output file, after any prefix of the user's.
    """
    defaults = _DEFAULTS | (_GUI_DEFAULTS if options.gui else {})
    ours = {option: value for option, value in defaults.items() if option[2:] not in episode.configured}
    ours |= _NO_PROGRESS | _FOR_MEASURES
    if options.gui:
        ours |= _GUI_UNDER_CONTROL
    if options.quiet:
        ours["--no-warnings"] = "true"
    if not episode.may_teleport:
        ours["--time-to-teleport"] = "-1"
    loading = episode.sumo_options(folder)
    ours |= dict(zip(loading[::2], loading[1::2], strict=True))
    ours |= {"--seed": str(episode.seed), "--error-log": str(folder / _LOG), _MAX_DEPART_DELAY: "-1"}

    theirs = users_words(options.sumo_args)
    limit = _take(theirs, _MAX_DEPART_DELAY, episode.configured.get(_MAX_DEPART_DELAY[2:], "-1"))
    if prefix := _take(theirs, "--output-prefix", "") + prefix:
        ours["--output-prefix"] = prefix
    try:
        limit_s = seconds(limit)
    except ValueError:
        raise InputError(f"SUMO's {_MAX_DEPART_DELAY} is {limit!r}, which is not a time.") from None
    return CommandLine(_merged(ours, theirs), folder / (prefix + _LOG), limit_s if limit_s >= 0 else None)


def _take(words: list[str], option: str, default: str) -> str:
    """Remove ``option`` from ``words``, and return its value."""
    if option not in words[:-1]:
        return default
    at = words.index(option)
    value = words[at + 1]
    del words[at : at + 2]
    return value


def _merged(ours: dict[str, str], theirs: list[str]) -> list[str]:
    """SUMO refuses an option given twice. So the user's replace ours, or join them if they are lists of files."""
    kept = [word for option, value in ours.items() if option not in theirs for word in (option, value)]
    joined = [
        f"{ours[before]},{word}" if before in _FILE_LISTS and before in ours else word
        for before, word in pairwise(["", *theirs])
    ]
    return kept + joined
