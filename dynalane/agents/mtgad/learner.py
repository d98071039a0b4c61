"""Training MT-GAD: exploring on a batch of junctions, and multi-timescale Q-learning from replay."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from dynalane.agents.mtgad.agent import MtGad
from dynalane.agents.mtgad.inputs import BranchInput
from dynalane.agents.mtgad.settings import MtGadSettings
from dynalane.agents.q_learning import QLearner, best_value, explored, log_reward
from dynalane.agents.replay import Replay, discounted
from dynalane.agents.training import Progress, Rewards, TrainingRun
from dynalane.envs.control.step import Outcome

_LANE_UPDATE_SHARE = 6  # one update of the lane branch for this many of the phase branch
_FORCED_STEPS = 4  # a change of phase and its minimum green leave no choice for up to this long
_PARTS = len(BranchInput._fields)


def joint_target(
    reward: Tensor, best_phase: Tensor, best_lane: Tensor, gamma_phase: float, gamma_lane: float
) -> Tensor:
    """The paper's target: ``r + 0.5 gamma_P max Q_P(s') + 0.5 gamma_V max Q_V(s')``."""
    return reward + 0.5 * gamma_phase * best_phase + 0.5 * gamma_lane * best_lane


class MtGadLearner(QLearner):
    """Learns with the paper's joint target, or with a target for each branch on its own timescale."""

    settings: MtGadSettings

    def __init__(self, settings: MtGadSettings, run: TrainingRun) -> None:
        self.agent = MtGad(settings)
        super().__init__(settings, run, self.agent.network)
        self.agent.prepare_training(run.scenario)
        self.lane_memory = Replay(settings.memory // 4, self.world.rows)
        self._has_lanes = self.world.shape.dynamic_lanes > 0

    def episode(self, out: Outcome, progress: Progress) -> Iterator[Rewards]:
        world, agent, settings = self.world, self.agent, self.settings
        agent.reset(world.spec(), 0)
        lane_reward, joint = torch.zeros(world.rows), settings.joint_target
        while True:
            agent.perceive(out.observation, out.mask)
            phases = agent.phase_input()
            lanes = agent.lane_input() if agent.lanes_due or (joint and self._has_lanes) else None
            action, reward, over = agent.decide(phases, lanes), self._reward(out), bool(world.over().any())
            action[:, :1] = explored(action[:, :1], phases.allowed, settings.explore_phase, progress())
            if lanes and agent.lanes_due:
                action[:, 1:] = explored(action[:, 1:], lanes.allowed, settings.explore_lane, progress())
            free = phases.allowed.sum((1, 2)) > (0 if joint else 1)
            self.memory.add([*phases, *(lanes if joint and lanes else ())], action, reward, free, over)
            lane_reward += reward / agent.lane_steps
            if lanes and not joint:
                self.lane_memory.add(lanes, action, lane_reward, torch.ones_like(free), over)
                lane_reward = torch.zeros(world.rows)
            if over:
                self.lane_memory.end_episode()
                return
            if (loss := agent.predictor_loss()) is not None:
                self.descend(loss)
            self.train(progress())
            out = world.step(action.numpy())
            yield out.reward

    def losses(self) -> Iterator[Tensor]:
        settings = self.settings
        yield from self._joint_loss() if settings.joint_target else self._phase_loss()
        if not settings.joint_target and self.updates % _LANE_UPDATE_SHARE == 0:
            yield from self._lane_loss()

    def _reward(self, out: Outcome) -> Tensor:
        queue = torch.tensor(-out.reward, dtype=torch.float32)
        return log_reward(queue) if self.settings.log_reward else -torch.asinh(queue / 8) * 4

    def _values(
        self, name: str, before: Sequence[Tensor], choices: Tensor, after: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """For a branch, ``[batch, decision]``: Q of the choices made, and the best that is allowed afterwards."""
        online, target = self.network.get_submodule(name), self.target.get_submodule(name)
        taken = online(BranchInput(*before)).gather(-1, choices[..., None])[..., 0]
        with torch.no_grad():
            later = BranchInput(*after)
            return taken, best_value(
                target(later), later.allowed, online(later) if self.settings.double else None
            )

    def _joint_loss(self) -> Iterator[Tensor]:
        """``Q = 0.5 Q_P + 0.5 Q_V``, with ``Q_V`` the mean over dynamic lanes, against :func:`joint_target`."""
        if not (sample := self.memory.sample(self.settings.batch, 1)):
            return
        before, action, rewards, _, after = sample
        gamma_phase, gamma_lane = (
            self.agent.discount(self.settings.gamma_phase),
            self.agent.discount(self.settings.gamma_lane),
        )
        q_phase, best_phase = (
            q[:, 0] for q in self._values("phases", before[:_PARTS], action[:, :1], after[:_PARTS])
        )
        q_lane = best_lane = torch.zeros_like(q_phase)
        if self._has_lanes:
            q_lane, best_lane = self._lane_values(before[_PARTS:], action[:, 1:], after[_PARTS:])
        reward = rewards[:, 0] * (1 - (gamma_phase + gamma_lane) / 2)  # so that Q is the size of a reward
        target = joint_target(reward, best_phase, best_lane, gamma_phase, gamma_lane)
        yield nn.functional.huber_loss(0.5 * q_phase + 0.5 * q_lane, target)

    def _phase_loss(self) -> Iterator[Tensor]:
        if sample := self.memory.sample(self.settings.batch, self.settings.phase_steps, _FORCED_STEPS):
            taken, best = self._values("phases", sample.before, sample.action[:, :1], sample.after)
            yield nn.functional.huber_loss(
                taken, discounted(sample, self.agent.discount(self.settings.gamma_phase), best)
            )

    def _lane_loss(self) -> Iterator[Tensor]:
        if sample := self.lane_memory.sample(self.settings.batch, 1):
            modes = sample.action[:, 1:]
            taken, best = self._lane_values(sample.before, modes, sample.after)
            switches = BranchInput(*sample.before).changes(modes)
            target = discounted(
                sample, self.agent.discount(self.settings.gamma_lane, self.agent.lane_steps), best
            )
            yield nn.functional.huber_loss(taken, target - self.settings.switch_cost * switches)

    def _lane_values(
        self, before: Sequence[Tensor], modes: Tensor, after: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """:meth:`_values` of the lane branch, as ``[batch]`` means over the dynamic lanes."""
        exists = BranchInput(*before).groups[:, :, 0, 0].any(-1)
        taken, best = (
            (q * exists).sum(-1) / exists.sum(-1).clamp(min=1)
            for q in self._values("lanes", before, modes, after)
        )
        return taken, best
