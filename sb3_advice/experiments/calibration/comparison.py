"""A forecaster before and after recalibration, beside a control."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sb3_advice.calibration import Forecast, Recalibrator, calibration_curve, calibration_error, summarize
from sb3_advice.calibration.returns import PaddedRecalibrator

COLORS = {"raw": "tab:red", "recalibrated": "tab:blue"}


def before_and_after(
    held_out: Forecast,
    held_out_outcome: np.ndarray,
    fresh: Forecast,
    fitted: Recalibrator | PaddedRecalibrator | None = None,
) -> dict[str, Forecast]:
    """
    Any recalibrated forecaster covers. The control keeps the means and ignores the standard deviations, so a
    forecaster that does not beat its CRPS has variances that say nothing about its errors.

    :param fitted: A recalibrator that was fitted to ``held_out``, in place of the default one.
    :return: ``fresh`` as it is, recalibrated, and recalibrated from one constant standard deviation.
    """
    own = fitted or Recalibrator().fit(held_out.location, held_out.scale, held_out_outcome)
    control = Recalibrator().fit(held_out.location, 1.0, held_out_outcome)
    return {
        "raw": fresh,
        "recalibrated": own.predict(fresh.location, fresh.scale),
        "constant std": control.predict(fresh.location, 1.0),
    }


def score(forecasts: Mapping[str, Forecast], outcome: np.ndarray) -> pd.DataFrame:
    """:return: A row of every metric for each forecast."""
    rows = {name: summarize(forecast, outcome) for name, forecast in forecasts.items()}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("forecast")


def draw_reliability(axes: Axes, forecasts: Mapping[str, Forecast], outcome: np.ndarray, title: str) -> None:
    """Draw the calibration curves of the raw and the recalibrated forecast, with their calibration errors."""
    axes.plot([0, 1], [0, 1], color="gray", linestyle=":")
    for name, color in COLORS.items():
        label = f"{name}: CE {calibration_error(forecasts[name], outcome):.3g}"
        axes.plot(*calibration_curve(forecasts[name], outcome), label=label, color=color)
    axes.set(title=title, xlabel="Forecast probability", ylabel="Observed frequency", aspect="equal")
    axes.legend(fontsize="small")
