"""A shop's stock of one perishable item (Malik et al. 2019)."""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from sb3_advice.common.checks import check_count, check_number

WEEK = 7


class Outcome(NamedTuple):
    """Units that were sold, thrown away, and asked for in vain."""

    shipped: np.ndarray
    wasted: np.ndarray
    stockouts: np.ndarray

    @property
    def reward(self) -> np.ndarray:
        return 0.0 - self.wasted - self.stockouts


def trade(stock: np.ndarray, order: np.ndarray, demand: np.ndarray) -> tuple[np.ndarray, Outcome]:
    """
    One day: the order arrives, customers take the oldest units first, and what expires is thrown away.

    :param stock: ``(shelf_life - 1, ...)``. Row ``k`` can be sold on ``k + 1`` more days.
    :param order: ``(...)``
    :param demand: Broadcasts against ``order``.
    :return: The next day's stock, and what happened.
    """
    queue = np.concatenate([stock, order[None]]).cumsum(axis=0)
    left = np.diff(np.maximum(queue - demand, 0), axis=0, prepend=0)
    shipped = np.minimum(queue[-1], demand)
    return left[1:], Outcome(shipped, left[0], demand - shipped)


def generate_demand(rng: np.random.Generator, n_days: int, typical: np.ndarray) -> np.ndarray:
    """
    Poisson counts whose rates have a weekly cycle, a wandering level, daily noise and rare rushes.

    :param typical: Each item's usual daily demand, ``(n_items,)``.
    :return: ``(n_days, n_items)``
    """
    shape = n_days, len(typical)
    cycle = rng.normal(0, 0.3, (WEEK, len(typical)))[np.arange(n_days) % WEEK]
    level = rng.normal(0, 0.03, shape)
    for day in range(1, n_days):
        level[day] += 0.98 * level[day - 1]
    rush = (rng.random(shape) < 0.03) * rng.uniform(0.4, 1.0, shape)
    return rng.poisson(typical * np.exp(cycle + level + rush + rng.normal(0, 0.2, shape))).astype(float)


class PerishableInventoryEnv(gym.Env[np.ndarray, np.int64]):
    """
    Each step is a day. The action is how many cases to order, and the reward is minus the units wasted or lacking.

    An observation holds, in cases, the stock by remaining shelf life and the last seven days' demand, both oldest
    first; then the coming day's place in the week, one-hot.

    :param demand: Daily demand to replay, from a random day on. By default, each episode generates its own.
    :param shelf_life: On how many days a unit can be sold, counting the day that it arrives.
    :param n_days: The length of an episode.
    :param max_cases: The largest order.
    :param case_size: Units in a case. By default, enough for the largest order to hold four days' mean demand.
    :param render_mode: ``"human"`` prints a line for each day.
    """

    metadata = {"render_modes": ["human"], "render_fps": 1}  # noqa: RUF012
    #: The usual daily demand, where it is generated.
    TYPICAL_DEMAND = 10.0

    def __init__(
        self,
        demand: ArrayLike | None = None,
        shelf_life: int = 5,
        n_days: int = 90,
        max_cases: int = 20,
        case_size: float | None = None,
        render_mode: str | None = None,
    ) -> None:
        self.render_mode = render_mode
        self.shelf_life = check_count("shelf_life", shelf_life, 1)
        self.n_days = check_count("n_days", n_days, 1)
        max_cases = check_count("max_cases", max_cases, 1)
        self.demand = None if demand is None else _check_demand(demand, WEEK + self.n_days)
        typical = self.TYPICAL_DEMAND if self.demand is None else self.demand.mean()
        if case_size is None:
            case_size = max(math.ceil(4 * typical / max_cases), 1)
        self.case_size = check_number("case_size", case_size, 1e-9)

        self.action_space = spaces.Discrete(max_cases + 1)
        largest = np.full(self.shelf_life - 1 + 2 * WEEK, np.finfo(np.float32).max)
        self.observation_space = spaces.Box(np.zeros_like(largest), largest)
        self._day = self._end = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if self.demand is not None:
            self._demand = self.demand
        else:
            self._demand = generate_demand(self.np_random, 2 * WEEK + self.n_days, np.array([self.TYPICAL_DEMAND]))[:, 0]
        self._day = int(self.np_random.integers(WEEK, len(self._demand) - self.n_days + 1))
        self._end = self._day + self.n_days
        self.stock = np.zeros(self.shelf_life - 1)
        return self._observe(), {}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise ValueError(f"The action is a whole number of cases in {self.action_space}, not {action!r}.")
        if self._day == self._end:
            raise gym.error.ResetNeeded("No episode is under way. Call `reset`.")
        order = float(action) * self.case_size
        self.stock, outcome = trade(self.stock, np.asarray(order), self._demand[self._day])
        self._day += 1
        info = {name: float(units) for name, units in outcome._asdict().items()}
        if self.render_mode == "human":
            print(", ".join(f"{name} {units:g}" for name, units in {"ordered": order, **info}.items()))
        return self._observe(), float(outcome.reward), False, self._day == self._end, info

    def render(self) -> None:
        """Nothing is left to show: ``step`` has printed the day."""

    def _observe(self) -> np.ndarray:
        units = np.concatenate([self.stock, self._demand[self._day - WEEK : self._day]])
        return np.concatenate([units / self.case_size, np.arange(WEEK) == self._day % WEEK], dtype=np.float32)


def _check_demand(demand: ArrayLike, n_days: int) -> np.ndarray:
    values = np.array(demand, dtype=float)
    if values.ndim != 1 or len(values) < n_days:
        raise ValueError(f"`demand` needs one number a day for `n_days` and a week: {n_days}, not shape {values.shape}.")
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError("`demand` must be finite and not negative.")
    return values
