import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sb3_advice import PETS


class Slider(gym.Env):
    """
    A point that is pushed along a line, and paid for being near a goal. Its observation is its place and the goal's.

    Only the upper half of the continuous actions' range pushes it up, so a planner that forgets their scale fails.
    """

    def __init__(self, discrete=False, noise=lambda rng: 0.0, cliff=np.inf):
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = spaces.Discrete(3) if discrete else spaces.Box(10, 14, (1,))
        self.noise, self.cliff = noise, cliff

    def observe(self):
        return np.array([self.place, 1.0], dtype=np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = self.np_random.uniform(-1, min(3, self.cliff)), 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        push = action - 1 if isinstance(self.action_space, spaces.Discrete) else (action[0] - 12) / 2
        self.place, self.steps = self.place + 0.3 * push + self.noise(self.np_random), self.steps + 1
        return self.observe(), 2 - abs(self.place - 1), bool(self.place > self.cliff), self.steps == 10, {}


def stay_low(obs, action, next_obs):
    return -next_obs[:, 0]


def small_pets(env=None, **kwargs):
    settings = {
        "policy_kwargs": {"net_arch": [16]},
        "learning_rate": 0.02,
        "learning_starts": 0,
        "train_freq": 100,
        "gradient_steps": 5,
        "batch_size": 32,
        "n_members": 2,
        "n_particles": 2,
        "horizon": 3,
        "population_size": 30,
        "n_iterations": 2,
        "seed": 0,
    }
    return PETS("MlpPolicy", Slider() if env is None else env, **{**settings, **kwargs})


def at(*places):
    return np.array([[place, 1.0] for place in places], dtype=np.float32)
