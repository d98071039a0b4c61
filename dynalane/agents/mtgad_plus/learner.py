"""Training ``mtgad-plus``: it plays a batch of each scenario, and both branches learn by policy gradient."""

from collections.abc import Iterator

import numpy as np
import torch

from dynalane.agents.learning import policy_gradient
from dynalane.agents.learning.learner import Learner, Progress, Rewards, TrainingGround, rate_share
from dynalane.agents.mtgad_plus.agent import MtGadPlus, MtGadPlusSettings
from dynalane.agents.mtgad_plus.costs import Costs
from dynalane.agents.mtgad_plus.rollouts import Lesson, Timescale, timescales
from dynalane.envs.world import World

_CRITIC_WEIGHT = 10


class MtGadPlusLearner(Learner):
    """Steps every scenario's world in turn, and learns from whichever rollouts are then complete."""

    logged = (
        *("phase_policy_loss", "phase_critic_loss", "phase_value", "phase_entropy"),
        *("lane_policy_loss", "lane_critic_loss", "lane_value", "lane_entropy", "predictor_loss"),
    )
    settings: MtGadPlusSettings

    def __init__(self, settings: MtGadPlusSettings, ground: TrainingGround) -> None:
        self.agent = MtGadPlus(settings)
        network = self.agent.network
        optimizer = torch.optim.Adam(network.parameters(), betas=(0.9, 0.99), fused=True)
        super().__init__(settings, network, optimizer)
        self.ground = ground
        self.worlds = [ground.world(settings.envs, scenario) for scenario in ground.scenarios]
        self._lessons: list[Lesson] = []

    def learn(self, progress: Progress) -> Iterator[Rewards]:
        for rewards in zip(*map(self._play, self.worlds), strict=True):
            done = progress()
            self.optimizer.param_groups[0]["lr"] = self.settings.learning_rate * rate_share(done)
            self._study(done)
            yield np.concatenate(rewards)

    def _play(self, world: World) -> Iterator[Rewards]:
        """Episode after episode, with an agent that has this world's memories and the learner's network."""
        settings = self.settings
        agent = self.agent.twin()
        agent.prepare_training(world.scenarios[0])
        costs = Costs(world, settings.slow_weight, settings.exit_weight, settings.tail_weight)
        while True:
            out = self.ground.start_episodes(world)
            agent.reset(world.spec(), 0)
            agent.perceive(out.observation, out.mask)
            costs.start(agent.spec.roads)
            phases, lanes = timescales(agent, self._lessons)
            while not world.over().any():
                yield self._step(world, agent, costs, phases, lanes)
            phases.finish(agent.phase_input(), costs.hindsight())
            if lanes.history:
                lanes.finish(agent.lane_input(), costs.hindsight())

    def _step(
        self, world: World, agent: MtGadPlus, costs: Costs, phases: Timescale, lanes: Timescale
    ) -> Rewards:
        hindsight = costs.hindsight()
        phase = phases.choose(agent.phase_input(), hindsight)
        modes = lanes.choose(agent.lane_input(), hindsight) if agent.lanes_due else agent.present_modes()
        if (loss := agent.predictor_loss()) is not None:
            self.descend(loss)
            self.note(predictor_loss=loss)

        expected = agent.now.seen.rate_5min.sum(-1) * (agent.step_s / 60)
        out = world.step(torch.cat([phase, modes], -1).numpy())
        agent.perceive(out.observation, out.mask)
        cost = costs.after_step(-out.reward)
        arrivals = agent.now.seen.arrivals.sum(-1)
        surplus = torch.tensor((arrivals - expected) / costs.stop_lanes, dtype=torch.float32)
        phases.add_outcome(cost, surplus)
        lanes.add_outcome(cost, surplus)
        return np.asarray(out.reward)

    def _study(self, done: float) -> None:
        """Take the waiting lessons, in an order that mixes the scenarios."""
        for n in torch.randperm(len(self._lessons)).tolist():
            self._descend_on(self._lessons[n], done)
        self._lessons.clear()

    def _descend_on(self, lesson: Lesson, done: float) -> None:
        timescale = lesson.timescale
        log_policy = timescale.branch(lesson.state)
        entropy = timescale.entropy * (1 - done)
        gains = lesson.gains[:, None]
        policy_loss = policy_gradient.policy_loss(
            log_policy, lesson.choices, lesson.log_chances, gains, entropy
        )
        log_values = timescale.branch.log_value(lesson.state, lesson.hindsight)
        weights = timescale.branch.guess_weight(lesson.hindsight)
        critic_loss = policy_gradient.value_loss(log_values, lesson.returns, weights)
        self.descend(policy_loss + _CRITIC_WEIGHT * critic_loss, most=1.0)

        # The mean surprise of the choices drawn estimates the policy's entropy.
        figures = {
            "policy_loss": policy_loss,
            "critic_loss": critic_loss,
            "value": log_values.exp(),
            "entropy": -lesson.log_chances,
        }
        self.note(**{f"{timescale.name}_{name}": figure for name, figure in figures.items()})
