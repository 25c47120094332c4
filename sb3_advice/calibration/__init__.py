"""Measure how well forecasts match outcomes, and repair them."""

from sb3_advice.calibration.distributions import Forecast
from sb3_advice.calibration.metrics import calibration_curve, calibration_error, coverage, crps, nll, sharpness, summarize
from sb3_advice.calibration.recalibrator import Recalibrator

__all__ = [
    "Forecast",
    "Recalibrator",
    "calibration_curve",
    "calibration_error",
    "coverage",
    "crps",
    "nll",
    "sharpness",
    "summarize",
]
