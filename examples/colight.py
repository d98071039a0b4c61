"""A graph agent in the style of CoLight (Wei et al., 2019), trained on a network and set against two pressure rules.

python colight.py hangzhou/scenario.sumocfg

All signals share one Q-network, in which each attends to its neighbours. A phase's value is summed from the movements
that it serves, so the same code runs on any map. Dynamic lanes stay straight.
"""

import argparse
import copy
import random

import gymnasium as gym
import numpy as np
import torch
from torch import nn

import dynalane

TIMING = {"step_s": 15}  # as in the CityFlow papers
WIDTH = 32
DISCOUNT = 0.8
BATCH = 24
MEMORY = 10_000


def features(seen):
    """[..., signal, movement, 10] from the named view."""
    counts = np.stack([seen.waiting, seen.vehicles, seen.exit_queue], -1)
    parts = [np.log1p(counts), np.log1p(seen.moving), seen.green[..., None]]
    return torch.as_tensor(np.concatenate(parts, -1))


class GraphQ(nn.Module):
    """From features to [batch, signal, phase] values."""

    def __init__(self, spec):
        super().__init__()
        self.serves = torch.as_tensor(spec.serves).float()  # [signal, phase, movement]
        self.has_movement = torch.as_tensor(spec.has_movement)[..., None]
        self.apart = ~torch.eye(len(spec), dtype=torch.bool)
        for signal, neighbours in enumerate(spec.neighbours):
            self.apart[signal, neighbours] = False
        self.embed = nn.Sequential(nn.Linear(10, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU())
        self.attend = nn.MultiheadAttention(WIDTH, num_heads=4, batch_first=True)
        self.context = nn.Linear(2 * WIDTH, WIDTH)
        self.value = nn.Sequential(nn.ReLU(), nn.Linear(WIDTH, 2))  # of a movement under red, and under green

    def forward(self, features):
        movements = self.embed(features)
        own = (movements * self.has_movement).mean(2)
        around, _ = self.attend(own, own, own, attn_mask=self.apart, need_weights=False)
        context = self.context(torch.cat([own, around], -1))
        red, green = (self.value(movements + context[:, :, None]) * self.has_movement).unbind(-1)
        return red.sum(-1, keepdim=True) + torch.einsum("bsm,spm->bsp", green - red, self.serves)


class Agent:
    """The network as a controller, for `dynalane.run_episode` and `dynalane bench`."""

    def __init__(self, network):
        self.network = network

    def reset(self, spec, seed):
        self.spec = spec

    def act(self, observations, masks):
        return self.act_in_batch(observations[None], masks[None])[0]

    @torch.no_grad()
    def act_in_batch(self, observations, masks, exploration=0.0):
        values = self.network(features(self.spec.view(observations))).numpy()
        exploring = np.random.random((*values.shape[:2], 1)) < exploration
        values = np.where(exploring, np.random.random(values.shape), values)
        allowed, lanes = self.spec.split(masks)
        actions = np.zeros((*values.shape[:2], 1 + lanes.shape[-2]), np.int64)
        actions[..., 0] = np.where(allowed, values, -np.inf).argmax(-1)
        return actions


def train(scenario, engine, num_envs, steps):
    """Double DQN, with one update for each step of the environments."""
    envs = gym.make_vec("dynalane/Network-v0", num_envs, scenario=scenario, engine=engine)
    observations, info = envs.reset(seed=1000)
    spec = envs.member(0).junction_spec
    agent = Agent(GraphQ(spec))
    agent.reset(spec, seed=0)
    target = copy.deepcopy(agent.network)
    optimizer = torch.optim.Adam(agent.network.parameters())
    memory = []
    restarting = np.zeros(num_envs, bool)
    for step in range(steps):
        left = 1 - step / steps
        actions = agent.act_in_batch(observations, info["action_mask"], exploration=0.02 + 0.3 * left**4)
        before = features(spec.view(observations))
        observations, _, _, truncated, info = envs.step(actions)
        after = features(spec.view(observations))
        phases = torch.as_tensor(actions[..., :1])
        rewards = torch.as_tensor(info["rewards"]).float()
        allowed = torch.as_tensor(spec.split(info["action_mask"])[0])
        for n in np.flatnonzero(~restarting):  # the step after an episode's end only starts the next
            memory.append((before[n], phases[n], rewards[n], after[n], allowed[n]))
        del memory[:-MEMORY]
        restarting = truncated
        if truncated.any():
            print(f"step {step + 1}: travel time {info['metrics']['travel_s'][truncated].mean():.0f} s")
        optimizer.param_groups[0]["lr"] = 2e-3 * left
        update(agent.network, target, optimizer, random.choices(memory, k=BATCH))
        if step % 100 == 0:
            target.load_state_dict(agent.network.state_dict())
    envs.close()
    return agent


def update(network, target, optimizer, transitions):
    before, phases, rewards, after, allowed = map(torch.stack, zip(*transitions, strict=True))
    with torch.no_grad():
        best = network(after).masked_fill(~allowed, -torch.inf).argmax(-1, keepdim=True)
        wanted = rewards[..., None] + DISCOUNT * target(after).gather(-1, best)
    loss = nn.functional.smooth_l1_loss(network(before).gather(-1, phases), wanted)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenario")
    parser.add_argument("--engine", default="fast", help="to train on; the comparison runs on SUMO")
    parser.add_argument("--envs", type=int, default=1)
    parser.add_argument("--steps", type=int, default=2400)
    arguments = parser.parse_args()
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    torch.set_num_threads(1)
    scenario = dynalane.load_scenario(arguments.scenario, timing=TIMING)
    agent = train(scenario, arguments.engine, arguments.envs, arguments.steps)
    every_5_s = dynalane.load_scenario(arguments.scenario)  # the rules do better at the default step
    for name, result in {
        "graph agent": dynalane.run_episode(scenario, agent),
        "max-pressure": dynalane.run_episode(every_5_s, "max-pressure"),
        "advanced-mp": dynalane.run_episode(every_5_s, "advanced-mp"),
    }.items():
        print(f"{name}: travel time {result['travel_s']:.0f} s, delay {result['delay_s']:.0f} s")
