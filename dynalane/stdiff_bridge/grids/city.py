"""STDiff on a city grid."""

from collections.abc import Collection

from dynalane.errors import InputError
from dynalane.stdiff_bridge.grids.grid_files import MOST_CELLS, check_factor
from dynalane.stdiff_bridge.model.conditions import Knowledge
from dynalane.stdiff_bridge.model.diffusion import Architecture
from dynalane.stdiff_bridge.model.external import Calendar, WeatherScale
from dynalane.stdiff_bridge.model.maps import Array, Factor, Maps
from dynalane.stdiff_bridge.model.model import Inference, Model
from dynalane.stdiff_bridge.model.priors import Survey
from dynalane.stdiff_bridge.model.training import Schedule, steps_for

FACTOR = (2, 2)
FEWEST_DAYS = 2
_PASSES = 7
_FEWEST_STEPS = 200
_MOST_SAMPLED_CELLS = 10 * MOST_CELLS


def schedule(fine: Maps) -> Schedule:
    """The default training. With more passes or less decay, a few weeks of maps are learned by heart."""
    return Schedule(max(_FEWEST_STEPS, steps_for(fine, _PASSES)), weight_decay=1.5)


def untrained(
    fine: Maps,
    land: Array | None,
    factor: Factor,
    calendar: Calendar,
    seed: int = 0,
    without: Collection[str] = (),
) -> Model:
    """A new model for ``fine`` maps, ``without`` any of ``sttnet``, ``extractor`` and ``mask``."""
    check_factor(fine, factor)
    if len(fine.days) < FEWEST_DAYS:
        raise InputError(f"Training needs fine maps of at least {FEWEST_DAYS} days.")
    knowledge = Knowledge(Survey.of(fine), land, WeatherScale.of(calendar, fine))
    calendar.refuse_unread_weather(knowledge.weather.reads(calendar, fine))
    channels, height, width = fine.values.shape[2:]
    architecture = Architecture(
        channels,
        places=(height, width),
        land_layers=len(knowledge.land_map()),
        sttnet="sttnet" not in without,
        extractor="extractor" not in without,
        mask="mask" not in without,
    )
    return Model.untrained(architecture, knowledge, factor, seed)


def infer(model: Model, coarse: Maps, calendar: Calendar, samples: int = 0, seed: int = 0) -> Inference:
    """Check that ``coarse`` is the kind of map that ``model`` was trained for, and infer its fine maps."""
    fine = model.knowledge.survey.fine
    frames, channels, height, width = fine.values.shape[1:]
    if frames == 1:
        raise InputError("The model is for a junction. Use it with `dynalane refine`.")
    expected = (frames, channels, height // model.factor[0], width // model.factor[1])
    if coarse.values.shape[1:] != expected:
        raise InputError(
            f"The model takes coarse maps with (frames a day, channels, height, width) = {expected}, "
            f"but these have {coarse.values.shape[1:]}."
        )
    cells = len(coarse.days) * fine.values[0].size
    if cells > MOST_CELLS or cells * samples > _MOST_SAMPLED_CELLS:
        raise InputError(
            f"The limits are {MOST_CELLS:,} fine cells, and {_MOST_SAMPLED_CELLS:,} over all samples. "
            "Ask for fewer `samples`, or split the maps by date."
        )
    calendar.refuse_unread_weather(model.knowledge.weather.reads(calendar, coarse))
    return model.infer(coarse, calendar, samples, seed)
