"""Planning an episode of one junction: first its lanes, under a good signal rule, and then its phases."""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynalane.agents.foresight.beam import Beam
from dynalane.agents.heuristics.lanes import SLOT_S, Schedule
from dynalane.agents.heuristics.signals import AdvancedMaxPressure
from dynalane.envs.control.features import View
from dynalane.envs.episode import Episode
from dynalane.envs.scenarios.sensors import Sensors
from dynalane.envs.world import World
from dynalane.envs.wrappers import joint_actions, joint_masks

ENGINE = "fast"
_LANE_CANDIDATES = 256
_LANES_EVERY_S = 120
_SWITCH_COST = 500  # in vehicle-seconds; or lanes would be switched for chance gains that other phases lose
_STILL_TO_WAIT_S = 5  # a candidate's score adds this for each waiting vehicle
_MOVING_SHARE = 0.6  # and this share of it for each that approaches
_KEPT_SHARE = 1 / 128  # of the beam, for each state of the signal
_PHASES_TRIED = 3  # at each choice; with all eight, a beam of the same width finds worse plans
_PRESENT_MERIT = 1e6
_NEAR_BANDS = 3  # within 75 m
_TRACE_BITS = 4  # for each step, so candidates whose last 16 phases agree count as one


def plan_lanes(episode: Episode, steps: int, width: int) -> NDArray[np.int64]:
    """``[step, dynamic lane]`` the modes to ask for. The first row is also the one to start in.

    A few plans are made, and each is tried with phases from a search of ``width``.
    """
    if not episode.network.signals[0].dynamic_lanes:
        return np.zeros((steps, 0), np.int64)
    plans = [_timetable(episode, steps), *(_searched_lanes(episode, steps, phases) for phases in (0, 1))]
    distinct = {plan.tobytes(): plan for plan in plans}.values()
    return min(distinct, key=lambda modes: plan_phases(episode, modes, modes[0], width)[0])


def _timetable(episode: Episode, steps: int) -> NDArray[np.int64]:
    """The modes of the rule ``schedule``. Since it plans from expected demand, no chance misleads it."""
    with _world(episode, 1, steps) as world:
        world.reset({0: episode.seed})
        rule = Schedule()
        rule.reset(world.spec(), 0)
    lanes = len(episode.network.signals[0].dynamic_lanes)
    return np.asarray(rule.table[0, np.arange(steps) * episode.timing.step_s // SLOT_S, :lanes])


def _searched_lanes(episode: Episode, steps: int, all_phases: int) -> NDArray[np.int64]:
    """The modes that do best under ``advanced-mp``. The best candidate for each assignment of modes is kept."""
    lanes = len(episode.network.signals[0].dynamic_lanes)
    every = max(_LANES_EVERY_S // episode.timing.step_s, 1)
    with _world(episode, _LANE_CANDIDATES, steps) as world:
        beam = Beam(world, episode.seed)
        spec = world.spec()
        assignments = joint_actions((2,) * lanes)
        rule = AdvancedMaxPressure(all_phases=all_phases)
        rule.reset(spec, 0)
        actions = np.zeros_like(world.choices)
        chosen = beam.branch(beam.alive, np.ones((world.rows, len(assignments)), np.bool_))
        actions[:, 1 : 1 + lanes] = assignments[chosen]
        out = world.start_in(actions[:, 1:])
        for step in range(steps):
            if step and step % every == 0:
                beam.trace[:] = np.arange(world.rows)
                ranked = beam.ranked(beam.cost + _to_come(spec.view(out.observation)), chosen, 1)
                allowed = out.mask[:, spec.shape.phases :][:, : 2 * lanes]
                chosen = beam.branch(ranked, joint_masks((2,) * lanes, allowed))
                out = world.observe()
                actions[:, 1 : 1 + lanes] = assignments[chosen]
                beam.cost += _SWITCH_COST * (actions[:, 1:] != out.applied[:, 1:]).sum(1)
            actions[:, 0] = rule.choose(spec.view(out.observation), spec.split(out.mask)[0])
            out = world.step(actions)
            beam.cost += world.state.junction["halted"]
        return np.asarray(assignments[beam.best_choices()].repeat(every, 0)[:steps])


def plan_phases(
    episode: Episode, modes: NDArray[np.int64], first: NDArray[Any], width: int
) -> tuple[float, NDArray[np.int64]]:
    """The vehicle-seconds of halting, and the phase for each step, if lanes start in ``first`` and follow ``modes``."""
    steps, lanes = modes.shape
    with _world(episode, width, steps) as world:
        beam = Beam(world, episode.seed)
        spec = world.spec([0])
        serves = (spec.serves[0] & spec.signalled[0]).T.astype(np.float32)
        junctions = world.state.junction
        actions = np.zeros_like(world.choices)
        actions[:, 1 : 1 + lanes] = first
        out = world.start_in(actions[:, 1:])
        for step in range(steps):
            has_choice = junctions["green_s"] >= junctions["min_green_s"]
            states = junctions["phase"] * 1024 + np.where(
                has_choice, -1, junctions["change_s"] + junctions["green_s"]
            )
            seen = spec.view(out.observation)
            scores = beam.cost + _to_come(seen)
            ranked = beam.ranked(scores, states, max(round(width * _KEPT_SHARE), 1))
            actions[:, 0] = beam.branch(ranked, _worth_trying(seen, spec.split(out.mask)[0], serves))
            actions[:, 1 : 1 + lanes] = modes[step]
            beam.trace = (beam.trace << _TRACE_BITS) + actions[:, 0].astype(np.uint64)
            out = world.step(actions)
            beam.cost += junctions["halted"]
        return beam.cost[beam.alive].min(), beam.best_choices()


def _world(episode: Episode, members: int, steps: int) -> World:
    scenario = copy.copy(episode.scenario)
    scenario.sensors = Sensors()
    return World([scenario] * members, ENGINE, max_steps=steps)


def _worth_trying(
    seen: View[Any], allowed: NDArray[np.bool_], serves: NDArray[np.float32]
) -> NDArray[np.bool_]:
    """``[member, phase]`` of the allowed phases, the present one and those that would serve the most vehicles soon."""
    soon = seen.waiting + seen.moving[..., :_NEAR_BANDS].sum(-1)
    merit = np.where(allowed, soon @ serves + _PRESENT_MERIT * seen.phase, -1)
    places = np.argsort(np.argsort(-merit, kind="stable"))
    return np.asarray(allowed & (places < _PHASES_TRIED))


def _to_come(seen: View[Any]) -> NDArray[Any]:
    """A guess at the vehicle-seconds of halting that the present traffic will yet cost."""
    moving = seen.vehicles - seen.waiting
    return np.asarray(_STILL_TO_WAIT_S * (seen.waiting + seen.backlog + _MOVING_SHARE * moving).sum(-1))
