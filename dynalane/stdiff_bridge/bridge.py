"""From a count table of coarse or gappy counts to one of fine turning counts.

A junction's day is a map of 12 movements by its time slots. Hourly approach totals are that map pooled by
3 x 12, and 15-minute turning counts are it pooled by 1 x 3.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dynalane import checkpoints
from dynalane.errors import InputError
from dynalane.files import claim, guard_outputs
from dynalane.flows.table import listing
from dynalane.stdiff_bridge.junctions.counted_site import CountedSite
from dynalane.stdiff_bridge.junctions.layers import Request
from dynalane.stdiff_bridge.junctions.neighbours import expected_ratios, hourly_totals
from dynalane.stdiff_bridge.junctions.pretraining import SHIPPED
from dynalane.stdiff_bridge.junctions.site_models import SiteModels
from dynalane.stdiff_bridge.junctions.sites import (
    UNNAMED,
    by_site,
    is_unnamed,
    match_surveys,
    naming,
    over_shared_period,
)
from dynalane.stdiff_bridge.junctions.turning import Shares, check_shares
from dynalane.stdiff_bridge.model.external import Calendar
from dynalane.stdiff_bridge.model.maps import Array
from dynalane.stdiff_bridge.model.model import Model
from dynalane.stdiff_bridge.model.training import BUDGET_S

STEPS_MIN = (5, 10, 15, 20, 30, 60)
MOST_ROWS = 20_000_000

_Folder = str | os.PathLike[str]
_Known = Mapping[str, pd.DataFrame | Model]


@dataclass(frozen=True, eq=False)
class Refined:
    """The result of :func:`refine`.

    Attributes:
        table: Fine turning counts, site by site, with the column ``source``, and ``sample`` if samples were
            asked for.
        problems: What was wrong with the data and what was done about it, a sentence each.
        shares_note: Where the turning shares came from.
        model: What was learned from the survey, if there was one. Save it, or pass it to :func:`refine` again.
        share_hours: If one site was refined, then for each approach that it counts only as totals, the hours of
            the day in which a survey counted its turns. Stated shares have none.
    """

    table: pd.DataFrame
    problems: list[str]
    shares_note: str
    model: SiteModels | None
    share_hours: dict[str, list[int]]


def refine(
    counts: pd.DataFrame,
    *,
    survey: pd.DataFrame | None = None,
    shares: Shares | None = None,
    model: SiteModels | _Folder | None = None,
    calendar: Calendar | None = None,
    site: str | None = None,
    survey_site: str | None = None,
    step: int = 5,
    samples: int = 0,
    estimate: bool = False,
    seed: int = 0,
    budget_s: float = BUDGET_S,
    save_model: _Folder | None = None,
    force: bool = False,
) -> Refined:
    """Infer fine turning counts for all sites of a table, and fill their gaps.

    The result is the demand to simulate: each movement has its best estimate of every hour's total, and varies
    within the hour. Its counts are non-negative integers that sum, class by class, to every observed count.
    A site's gaps are filled from its own other days and from what the other sites saw at the time.

    Args:
        counts: A count table of approach totals or turning counts, with one length of interval at each site.
        survey: A count table of turning counts at some or all of those sites, to learn from.
        shares: Left, straight and right for approach totals that no survey covers, such as
            ``{"all": (15, 70, 15), "N": (30, 60, 10)}``.
        model: An earlier result's model or its folder, in place of ``survey``.
        calendar: Holidays and weather.
        site: Refine only this site. The others still help to fill its gaps.
        survey_site: What ``survey`` or ``model`` calls the site, if the counts call it something else.
        step: The minutes of the fine counts; one of ``STEPS_MIN``.
        samples: Draw this many plausible alternatives instead, whose spread shows the uncertainty.
        estimate: Give the estimate with the least error in each interval instead.
        seed: Seeds training and sampling.
        budget_s: A limit on the time spent learning from ``survey``, at all sites together.
        save_model: A folder to write the model to while it learns, before the counts are refined.
        force: Whether ``save_model`` may replace a model.

    Raises:
        InputError: The counts cannot be refined as asked.
    """
    request = Request(step, samples, estimate)
    calendar = calendar or Calendar()
    _check_request(request, budget_s)
    check_shares(shares or {})
    if survey is not None and model is not None:
        raise InputError("Give `survey` or `model`, not both: a model already holds its survey.")
    if save_model and survey is None:
        raise InputError("`save_model` keeps what is learned from a survey. Give `survey` too.")
    if save_model:
        guard_outputs(Path(save_model) / checkpoints.INDEX, inputs=[], force=force)

    tables = by_site(counts)
    names = _chosen(list(tables), site)
    tables = over_shared_period(tables, names)
    if model is not None and not isinstance(model, SiteModels):
        model = SiteModels.load(Path(model))
    start, known = _known_of_sites(survey, model)
    if known:
        source = "survey" if model is None else "model"
        matched = match_surveys(
            list(tables),
            names,
            list(known),
            unnamed=is_unnamed(counts),
            survey_site=survey_site,
            source=source,
        )
        known = {name: known[theirs] for name, theirs in matched.items()}
    elif survey_site is not None:
        raise InputError("`survey_site` names a site of a survey. Give `survey` or `model` too.")

    sites = _laid_out(tables, names, known, start, step)
    chosen = [sites[name] for name in names]
    ratios = _from_neighbours(chosen, list(sites.values()), calendar)
    chosen, problems = _without_blank(chosen, ratios)
    _plan(chosen, shares or {}, request)

    if survey is not None:
        model = _new_models(chosen, calendar, is_unnamed(counts))
    if len(calendar.weather.columns):
        calendar.refuse_unread_weather(any(one.reads_weather(calendar, survey is not None) for one in chosen))
    if survey is not None and model:
        _train(model, calendar, budget_s, seed, Path(save_model) if save_model else None)

    rng = np.random.default_rng(seed)
    parts = [one.refine(ratios.get(one.name), calendar, request, rng) for one in chosen]
    table = parts[0] if len(parts) == 1 else pd.concat(parts, ignore_index=True)
    problems += _by_site({one.name: one.problems for one in chosen}, len(names))
    notes = _by_site({one.name: one.notes for one in chosen}, len(names))
    share_hours = chosen[0].share_hours() if len(names) == 1 else {}
    return Refined(table, problems, " ".join(notes), model, share_hours)


def _check_request(request: Request, budget_s: float) -> None:
    if request.step not in STEPS_MIN:
        raise InputError(f"`step` must be one of {listing(STEPS_MIN)} minutes, not {request.step}.")
    if request.samples < 0:
        raise InputError(f"`samples` cannot be negative, as {request.samples} is.")
    if request.samples and request.estimate:
        raise InputError("Give `samples` or `estimate`, not both.")
    if not budget_s > 0:
        raise InputError(f"`budget_s` must be above 0, not {budget_s}.")


def _chosen(names: list[str], site: str | None) -> list[str]:
    if not names:
        raise InputError("The counts have no rows.")
    if site is not None and site not in names:
        raise InputError(f"The counts have no site {site!r}. Choose one with `site`: {listing(names)}.")
    return names if site is None else [site]


def _known_of_sites(survey: pd.DataFrame | None, models: SiteModels | None) -> tuple[Model, _Known]:
    """The model that knows no site, and the survey or the model of each site that has one."""
    if models:
        first = next(iter(models.by_site.values()))
        if not len(first.knowledge.survey.fine.days):  # as `dynalane stdiff pretrain` writes it
            return first, {}
        return Model.load(SHIPPED), models.by_site
    if survey is None:
        return Model.load(SHIPPED), {}
    if survey.empty:
        raise InputError("The survey has no rows.")
    return Model.load(SHIPPED), {UNNAMED: survey} if is_unnamed(survey) else by_site(survey)


def _laid_out(
    tables: dict[str, pd.DataFrame], chosen: list[str], known: _Known, start: Model, step: int
) -> dict[str, CountedSite]:
    """The chosen sites and, if they have gaps, the others. One of those that cannot be read is no obstacle."""
    sites = {}
    for name in chosen:
        with naming(name, len(chosen)):
            sites[name] = CountedSite.of(name, tables[name], known.get(name), start, step)
    if any(site.daily.outages.any() for site in sites.values()):
        for name in [name for name in tables if name not in sites]:
            with suppress(InputError):
                sites[name] = CountedSite.of(name, tables[name], known.get(name), start, step)
    return sites


def _from_neighbours(
    chosen: Sequence[CountedSite], everyone: Sequence[CountedSite], calendar: Calendar
) -> dict[str, Array]:
    """The expected ratios of each chosen site that has a gap during which another site counted."""
    gappy = [site for site in chosen if site.daily.outages.any()]
    if not gappy or len(everyone) == 1:
        return {}
    totals = {site.name: hourly_totals(site.daily, site.survey, calendar) for site in everyone}
    ratios = {}
    for site in gappy:
        others = [other for name, other in totals.items() if name != site.name]
        if (expected := expected_ratios(site.daily, totals[site.name], others, calendar)) is not None:
            ratios[site.name] = expected
    return ratios


def _without_blank(sites: list[CountedSite], ratios: dict[str, Array]) -> tuple[list[CountedSite], list[str]]:
    """Leave out, and report, the sites that have no count at all, unless a survey and neighbours stand in."""
    blank = [site.name for site in sites if site.is_blank and not (site.survey and site.name in ratios)]
    if len(blank) == len(sites):
        raise InputError("Every count in the counts is empty or faulty.")
    problems = [f"Left out site {listing(blank)}: every count is empty or faulty."] if blank else []
    return [site for site in sites if site.name not in blank], problems


def _plan(sites: list[CountedSite], shares: Shares, request: Request) -> None:
    """Choose every site's layers. Refuse shares that none needs, and a result that is too large."""
    needed = set()
    for site in sites:
        with naming(site.name, len(sites)):
            needed |= site.plan(shares)
    if unused := [side for side in shares if side not in needed]:
        which = (
            "any other approach"
            if unused == ["all"] and needed
            else listing(unused).replace("all", "any approach")
        )
        raise InputError(
            f"`shares` would not be used on {which}: they split only approach totals that no survey covers. "
            "Leave them out."
        )
    rows = sum(site.rows(request) for site in sites)
    if rows > MOST_ROWS:
        raise InputError(
            f"The result would have {rows:,} rows, and the limit is {MOST_ROWS:,}. "
            "Ask for fewer `samples`, or refine fewer days or one `site` at a time."
        )


def _new_models(sites: list[CountedSite], calendar: Calendar, unnamed: bool) -> SiteModels:
    """Give each surveyed site a model of its own."""
    surveyed = [site for site in sites if site.survey]
    if not surveyed:
        raise InputError("The `survey` is only of sites whose counts are all empty or faulty.")
    for site in surveyed:
        site.adopt_survey(calendar)
    return SiteModels({UNNAMED if unnamed else site.name: site.model for site in surveyed})


def _train(models: SiteModels, calendar: Calendar, budget_s: float, seed: int, folder: Path | None) -> None:
    def save() -> None:
        if folder:
            models.save(folder)

    with claim(folder) if folder else nullcontext():
        models.train(calendar, budget_s, seed, save)
        save()


def _by_site(sentences: dict[str, list[str]], sites: int) -> list[str]:
    """Each distinct sentence once. Where there are several ``sites``, it names those that it is about."""
    about: dict[str, list[str]] = {}
    for name, own in sentences.items():
        for sentence in own:
            about.setdefault(sentence, []).append(name)
    if sites == 1:
        return list(about)
    return [f"Site{'s' * (len(names) > 1)} {listing(names)}: {sentence}" for sentence, names in about.items()]
