"""Deciding how much to order: the planner and the heuristic."""

import math
from typing import Protocol

import numpy as np
from scipy.stats import qmc

from sb3_advice.common.checks import check_count, check_number
from sb3_advice.inventory.errors import DemandErrors
from sb3_advice.inventory.forecaster import Forecasts

#: Items planned at a time, which keeps their samples in the cache.
CHUNK = 32


class Policy(Protocol):
    def level(self, day: int, stock: np.ndarray) -> np.ndarray:
        """
        :param stock: As ``trade`` takes it, ``(shelf_life - 1, ..., n_items)``.
        :return: What to top each item's stock up to before ``day``, ``(..., n_items)``.
        """


def best_level(stock: np.ndarray, demand: np.ndarray) -> np.ndarray:
    """
    The first step of the best plan over one shelf life, exactly.

    Later orders cannot expire within the plan, so they can cover all later demand; and they queue behind today's.
    A level ``y`` therefore costs ``(first - y)+ + (y - reach)+``, where ``first`` is the first day's demand and ``reach``
    is how far down the queue sales and expiry get in today's order's life. The mean of that has the slope
    ``P(first <= y) + P(reach <= y) - 1``, which is zero at the median of both samples together.

    :param stock: ``(shelf_life - 1, n_items)``
    :param demand: Sampled paths, ``(shelf_life, n_items, n_samples)``.
    :return: ``(n_items,)``. Where a range of levels is equally good, its middle.
    """
    reach = demand[0].copy()
    for expired, next_demand in zip(stock.cumsum(axis=0, dtype=demand.dtype), demand[1:], strict=True):
        np.maximum(reach, expired[:, None], out=reach)
        reach += next_demand
    pooled = np.sort(np.concatenate([demand[0], reach], axis=1))
    middle = demand.shape[-1]
    return pooled[:, middle - 1 : middle + 1].mean(axis=1, dtype=float)


class Planner:
    """
    Minimises the expected waste and stock-outs over the forecasts' horizon, which must be the shelf life.

    :param errors: What demand is sampled from. By default, the forecaster's own Gaussians.
    :param n_samples: Demand paths, rounded up to a power of two. They come from one Sobol sequence, which is the same
        for every item and day, and for every planner with this ``seed``.
    """

    def __init__(self, forecasts: Forecasts, errors: DemandErrors | None = None, n_samples: int = 4096, seed: int = 0) -> None:
        self.forecasts, self.errors = forecasts, errors or DemandErrors()
        sobol = qmc.Sobol(forecasts.mean.shape[-1], seed=seed)
        levels = sobol.random_base2(math.ceil(math.log2(check_count("n_samples", n_samples, 1))))
        self._paths = np.stack([errors.quantile(levels).T for errors in self.errors.maps], axis=1).astype(np.float32, "C")

    def sample(self, day: int, items: slice = np.s_[:]) -> np.ndarray:
        """:return: Demand from ``day`` on, ``(horizon, n_items, n_samples)``."""
        mean, std, volume = self.forecasts.at(day, items)
        demand = self._paths.take(self.errors.group(volume), axis=1)
        demand *= std.T[..., None].astype(np.float32)
        demand += mean.T[..., None].astype(np.float32)
        return np.maximum(demand, 0, out=demand)

    def level(self, day: int, stock: np.ndarray) -> np.ndarray:
        chunks = (slice(start, start + CHUNK) for start in range(0, stock.shape[-1], CHUNK))
        return np.concatenate([best_level(stock[:, items], self.sample(day, items)) for items in chunks])


class Heuristic:
    """
    Tops up to a multiple of the day's expected demand.

    :param factor: One number, or several to try side by side: ``(n_factors, 1)``.
    """

    def __init__(self, forecasts: Forecasts, factor: float | np.ndarray = 1.5) -> None:
        check_number("factor", float(np.min(factor)), 0)
        self.forecasts, self.factor = forecasts, factor

    def level(self, day: int, stock: np.ndarray) -> np.ndarray:
        mean, _, _ = self.forecasts.at(day)
        return self.factor * np.maximum(mean[:, 0], 0)
