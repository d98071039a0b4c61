"""From a study's savings to its four answers, overall and for each approach."""

from dataclasses import dataclass
from typing import NamedTuple

from dynalane.experiments.study import wording
from dynalane.experiments.study.confirm import FIXED, REPAINT, TIMETABLE, TODAY, Confirmation
from dynalane.experiments.study.designs import Design, Marking, dynamic_markings
from dynalane.experiments.study.savings import WORTH_PERCENT, Saving
from dynalane.experiments.study.search import Found
from dynalane.experiments.study.site import Site

KEEP = "keep"
REPAINT_LANES = "repaint"
DYNAMIC = "dynamic"
CANNOT_TELL = "cannot tell"
RULE = (
    f"A change is recommended only if it cuts the junction's delay over all the hours studied by at least "
    f"{WORTH_PERCENT}% ({2 * WORTH_PERCENT}% if an exit must be widened), and its 95% range, in brackets, lies above "
    "zero. That holds for each approach's change and for all together. A dynamic lane must do so against both "
    "today's lanes and the best fixed ones. A saving that is large enough but whose range reaches zero is "
    "“cannot tell”."
)


class ApproachVerdict(NamedTuple):
    """The answer for one approach. ``saving`` is that of the change that its ``words`` speak of."""

    side: str
    answer: str
    words: str
    saving: Saving | None = None


@dataclass(frozen=True, eq=False)
class Verdict:
    """The answer for the junction.

    Attributes:
        option: The option that is recommended; ``design`` is its lanes.
        savings: Over the whole period, by option and the option that it is set against.
        settle: What would settle the questions that are left open.
    """

    answer: str
    words: str
    option: str
    design: Design
    savings: dict[tuple[str, str], Saving]
    approaches: list[ApproachVerdict]
    settle: list[str]


def decide(site: Site, found: Found, confirmation: Confirmation) -> Verdict:
    """Apply :data:`RULE`."""
    savings = _savings(site, confirmation)
    option, in_doubt = _winner(savings)
    approaches = [
        _approach(site, found, option, in_doubt, marking) for marking in confirmation.designs[option]
    ]
    answers = {approach.answer for approach in approaches}
    answer = next(one for one in (DYNAMIC, REPAINT_LANES, CANNOT_TELL, KEEP) if one in answers)
    words = _overall_words(answer, in_doubt, savings, approaches, found.fixed == site.choices.today)
    design = confirmation.designs[option]
    return Verdict(
        answer, words, option, design, savings, approaches, _settle(site, confirmation, approaches)
    )


def _savings(site: Site, confirmation: Confirmation) -> dict[tuple[str, str], Saving]:
    """Each comparison in which the two options differ."""
    designs = confirmation.designs
    repainted = designs.get(REPAINT, designs[TODAY])
    pairs = [(REPAINT, TODAY)] if repainted != designs[TODAY] else []
    if designs[FIXED] not in (designs[TODAY], repainted):
        pairs.append((FIXED, TODAY))
    if dynamic_markings(designs[TIMETABLE]):
        pairs = [(TIMETABLE, TODAY), (TIMETABLE, FIXED), *pairs]
    savings = {}
    for option, against in pairs:
        widens = any(site.choices.works(marking).exits for marking in site.choices.changes(designs[option]))
        savings[option, against] = Saving.of(
            confirmation.delays_s(against), confirmation.delays_s(option), widens
        )
    return savings


def _winner(savings: dict[tuple[str, str], Saving]) -> tuple[str, str]:
    """The option to recommend and, if the better of those tried is neither proved nor ruled out, that one."""
    for option in (TIMETABLE, REPAINT):
        own = [saving for (name, _), saving in savings.items() if name == option]
        if own and all(saving.pays for saving in own):
            return option, ""
        if own and not any(saving.too_small for saving in own):
            return TODAY, option
    return TODAY, ""


def _approach(site: Site, found: Found, option: str, in_doubt: str, marking: Marking) -> ApproachVerdict:
    side = marking.side
    choices = site.choices
    proposals = {TIMETABLE: found.dynamic, REPAINT: found.repaint}
    if side in site.unanswerable:
        return ApproachVerdict(side, CANNOT_TELL, site.unanswerable[side])
    if marking not in choices.today:
        saving = proposals[option].savings[marking]
        subject = (
            "With the other changes made, that"
            if len(choices.changes(proposals[option].design)) > 1
            else "That"
        )
        words = f"{wording.change(site, marking)} {subject} {saving.words()}."
        return ApproachVerdict(side, DYNAMIC if marking.modes else REPAINT_LANES, words, saving)
    if in_doubt and any(other.side == side for other in choices.changes(proposals[in_doubt].design)):
        return ApproachVerdict(
            side, CANNOT_TELL, "A change here is part of the plan whose saving is in doubt."
        )
    if len(choices.fixed[side]) == 1:
        return ApproachVerdict(
            side, KEEP, "It has no lane that could change between straight traffic and left turns."
        )
    weighed = found.dynamic.savings if option == TIMETABLE else found.dynamic.savings | found.repaint.savings
    own = [(other, saving) for other, saving in weighed.items() if other.side == side]
    if not own:
        return ApproachVerdict(side, KEEP, "No repainting or timetable that was tried did better.")
    other, saving = max(
        own, key=lambda pair: (not pair[1].too_small and not pair[1].pays, bool(pair[0].modes))
    )
    subject = "A dynamic lane" if other.modes else f"Repainting it as {wording.lanes(other.lanes)}"
    if saving.pays:
        return ApproachVerdict(
            side, KEEP, f"{subject} would be part of a plan that, as a whole, saves too little."
        )
    if saving.too_small:
        short = f", short of the {saving.needed_percent}% needed" if saving.percent.mean >= 0 else ""
        return ApproachVerdict(side, KEEP, f"{subject} {saving.words()}{short}.", saving)
    doubt = "" if saving.jammed else ", which may be chance"
    return ApproachVerdict(side, CANNOT_TELL, f"{subject} {saving.words()}{doubt}.", saving)


def _overall_words(
    answer: str,
    in_doubt: str,
    savings: dict[tuple[str, str], Saving],
    approaches: list[ApproachVerdict],
    today_is_best: bool,
) -> str:
    sentences = []
    if (TIMETABLE, TODAY) in savings:
        sentences.append(
            f"Against today's lanes, {'this' if answer == DYNAMIC else 'the best timetable'} "
            f"{savings[TIMETABLE, TODAY].words()}."
        )
        if today_is_best:
            sentences.append("Today's lanes are the best fixed ones.")
        else:
            sentences.append(f"Against the best fixed lanes, it {savings[TIMETABLE, FIXED].words()}.")
    if answer == REPAINT_LANES:
        sentences.insert(0, f"Repainting {savings[REPAINT, TODAY].words()}.")
        sentences.append("No dynamic lane adds enough to that.")
    elif answer != DYNAMIC and (REPAINT, TODAY) in savings:
        sentences.append(f"Repainting alone {savings[REPAINT, TODAY].words()}.")
    if answer == KEEP:
        sentences.append("Neither repainting nor a dynamic lane saves enough to be worth it here.")
    if in_doubt:
        sentences.append("That is not sure enough to build on.")
    elif open_sides := [approach.side for approach in approaches if approach.answer == CANNOT_TELL]:
        sentences.append(f"The question is open for traffic from the {wording.sides(open_sides)}.")
    return " ".join(sentences)


def _settle(site: Site, confirmation: Confirmation, approaches: list[ApproachVerdict]) -> list[str]:
    lines = []
    if site.unanswerable:
        lines.append(
            f"Count left turns and straight traffic apart, every 15 minutes, "
            f"from the {wording.sides(site.unanswerable)}: on one weekday, from 06:00 to 20:00 "
            "or at least through both peaks."
        )
    if any(one.answer == CANNOT_TELL and one.side not in site.unanswerable for one in approaches):
        locked = confirmation.runs["jammed"].any() or any(
            one.saving and one.saving.jammed for one in approaches
        )
        lines.append(
            "Check the lanes and signal phases that were given, since the simulated junction locked up."
            if locked
            else "Count turns every 15 minutes on five weekdays, and repeat the study with more simulated runs."
        )
    return lines
