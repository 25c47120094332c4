"""How well forecasts match outcomes. Each metric pools all elements, whatever the number of dimensions."""

import numpy as np
from numpy.typing import ArrayLike

from sb3_advice.calibration.distributions import Forecast
from sb3_advice.common.checks import check_count, check_number


def calibration_curve(forecast: Forecast, outcome: ArrayLike, n_levels: int = 100) -> tuple[np.ndarray, np.ndarray]:
    """:return: Evenly spaced levels from 0 to 1, and the share of outcomes at or below the quantile of each."""
    levels = np.linspace(0, 1, check_count("n_levels", n_levels, 3))
    probabilities = np.sort(forecast.cdf(forecast.paired(outcome)), axis=None)
    observed = np.searchsorted(probabilities, levels, side="right") / probabilities.size
    observed[0] = 0  # Nothing lies below the 0 quantile, though far-off outcomes' probabilities round to it.
    return levels, observed


def calibration_error(forecast: Forecast, outcome: ArrayLike, n_levels: int = 100) -> float:
    """:return: The sum of the curve's squared gaps (Nuttall, equation 4.4), from 0 to a third of ``n_levels``."""
    levels, observed = calibration_curve(forecast, outcome, n_levels)
    return float(np.sum((levels - observed) ** 2))


def coverage(forecast: Forecast, outcome: ArrayLike, level: float = 0.9) -> float:
    """:return: The share of outcomes inside the central interval of probability ``level``, ends included."""
    values = forecast.paired(outcome)
    low, high = forecast.interval(check_number("level", level, 0, 1))
    # An outcome that recurs can be an end itself, and rounding must not push it out.
    slack = 1e-12 * (np.abs(values) + np.abs(forecast.location))
    return float(np.mean((low - slack <= values) & (values <= high + slack)))


def sharpness(forecast: Forecast) -> float:
    """:return: The root mean variance of the forecasts. Of two calibrated forecasters, the lower says more."""
    if not forecast.location.size:
        raise ValueError("Too few points: there are no forecasts.")
    return float(np.sqrt(np.mean(forecast.std**2)))


def nll(forecast: Forecast, outcome: ArrayLike) -> float:
    """:return: The mean negative log-likelihood, in nats."""
    return float(-np.mean(forecast.log_density(forecast.paired(outcome))))


def crps(forecast: Forecast, outcome: ArrayLike) -> float:
    """:return: The mean continuous ranked probability score, which rewards calibration and sharpness together."""
    return float(np.mean(forecast.crps(forecast.paired(outcome))))


def summarize(forecast: Forecast, outcome: ArrayLike) -> dict[str, float]:
    """:return: Every metric, by name."""
    return {
        "calibration_error": calibration_error(forecast, outcome),
        "coverage_50": coverage(forecast, outcome, 0.5),
        "coverage_90": coverage(forecast, outcome, 0.9),
        "sharpness": sharpness(forecast),
        "crps": crps(forecast, outcome),
        "nll": nll(forecast, outcome),
    }
