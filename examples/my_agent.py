"""Your own controller, and your own SB3 model, as rows of a benchmark. From this folder:

dynalane bench --out runs/mine --controller advanced-mp+queue --controller my_agent:LongestQueue
"""

import numpy as np


class LongestQueue:
    def reset(self, spec, seed):
        self.spec = spec

    def act(self, observations, masks):
        seen, (phases, _) = self.spec.view(observations), self.spec.split(masks)
        demand = seen.waiting + 3 * seen.green * seen.moving[..., :3].sum(-1)  # [junction, movement]
        scores = np.einsum("jpm,jm->jp", self.spec.protects, demand)
        straight, left = (
            np.take_along_axis(seen.rate_5min, self.spec.lane_movements[..., m], 1) for m in (0, 1)
        )
        return np.column_stack([np.where(phases, scores, -1).argmax(-1), left > straight])


def my_ppo():
    """`--controller my_agent:my_ppo`. SB3's files can run code, so load only your own.

    If it learned on your own observation or behind a VecNormalize, return
    `dynalane.Predicting(model, observation=function, normalize=vec_normalize)` instead.
    """
    from stable_baselines3 import PPO

    return PPO.load("my_ppo.zip")
