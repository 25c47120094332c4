"""How demand is spread around its forecast: as the forecaster says, or as it turned out on held-out days."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from sb3_advice.calibration import Forecast, Recalibrator, calibration_error, coverage
from sb3_advice.calibration.distributions import GAUSSIAN, ErrorDistribution
from sb3_advice.calibration.recalibrator import MIN_POINTS
from sb3_advice.inventory.forecaster import Forecasts
from sb3_advice.inventory.sales import Sales

MAX_GROUPS = 3
#: An order lies near the 99th percentile of demand, which fewer points than this would leave to chance.
MIN_GROUP_POINTS = 1000


class DemandErrors:
    """
    The distribution of ``(demand - mean) / std`` for each group of items. By default, the forecaster's own Gaussian.

    :param edges: The volumes that divide the groups. Slow sellers' errors are more skewed than fast sellers'.
    """

    def __init__(self, maps: Sequence[ErrorDistribution] = (GAUSSIAN,), edges: Sequence[float] = ()) -> None:
        self.maps, self.edges = list(maps), list(edges)

    def group(self, volume: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, volume)

    def judge(self, sales: Sales, forecasts: Forecasts, period: range, seed: int = 0) -> dict[str, float]:
        """:return: How well the forecasts for the next day came true in ``period``. Empty if there were none."""
        days, items = sales.examples(period, 1)
        if not len(days):
            return {}
        mean, std, volume = forecasts.at(days, items)
        outcome, half = sales.units[days, items], sales.counted[days, items] / 2
        # A count covers a range of probabilities, and zero all those below it too. Each gets one of them at random.
        low, high = np.empty((2, len(days)))
        for group, errors in enumerate(self.maps):
            rows = self.group(volume) == group
            forecast = Forecast(mean[rows], std[rows], errors)
            low[rows], high[rows] = (forecast.cdf((outcome + shift)[rows, None])[:, 0] for shift in (-half, half))
        low[outcome == 0] = 0
        levels = low + np.random.default_rng(seed).random(len(days)) * (high - low)
        standard, scores = Forecast(np.zeros(len(days)), 1), ndtri(levels.clip(1e-12, 1 - 1e-12))
        return {
            "calibration_error": calibration_error(standard, scores),
            "coverage_90": coverage(standard, scores, 0.9),
            "above_99": float(np.mean(levels > 0.99)),
        }


def recalibrate(sales: Sales, forecasts: Forecasts, period: range, seed: int = 0) -> DemandErrors:
    """Fit a map for each group and day ahead, on forecasts whose outcomes all lie in ``period``."""
    horizon = forecasts.mean.shape[-1]
    days, items = sales.examples(period, horizon)
    if len(days) < MIN_POINTS:
        raise ValueError(
            f"Too little was sold to calibrate on: from {sales.date(period.start).date()} to "
            f"{sales.date(period.stop - 1).date()}, {len(days)} item-days follow recent sales, and {MIN_POINTS} are needed."
        )
    mean, std, volume = forecasts.at(days, items)
    # Spread over their unit intervals, counts have a continuous distribution that rounds back to theirs.
    jitter = np.random.default_rng(seed).uniform(-0.5, 0.5, mean.shape) * sales.counted[days, items, None]
    outcome = sales.outcomes(days, items, horizon) + jitter
    n_groups = min(max(len(days) // MIN_GROUP_POINTS, 1), MAX_GROUPS)
    groups = np.array_split(np.argsort(volume, kind="stable"), n_groups)
    maps = [_fit(mean[rows], std[rows], outcome[rows]) for rows in groups]
    return DemandErrors(maps, [volume[rows[-1]] for rows in groups[:-1]])


def _fit(mean: np.ndarray, std: np.ndarray, outcome: np.ndarray) -> ErrorDistribution:
    # Unlike `fit`, `update` accepts errors that never vary, which a standing order has.
    return Recalibrator(window=len(mean)).update(mean, std, outcome).errors
