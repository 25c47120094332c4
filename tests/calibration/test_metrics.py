import numpy as np
import pytest
import uncertainty_toolbox as toolbox
from scipy import stats

from sb3_advice.calibration import (
    Forecast,
    Recalibrator,
    calibration_curve,
    calibration_error,
    coverage,
    crps,
    nll,
    sharpness,
    summarize,
)


@pytest.fixture
def data():
    """A biased and overconfident forecaster."""
    rng = np.random.default_rng(0)
    mean, std = rng.normal(size=500), rng.uniform(0.5, 2, 500)
    return mean, std, mean + 0.4 + 1.5 * std * rng.normal(size=500)


def test_scores_agree_with_uncertainty_toolbox(data):
    mean, std, outcome = data
    forecast = Forecast(mean, std)
    assert sharpness(forecast) == pytest.approx(toolbox.sharpness(std), rel=1e-9)
    assert nll(forecast, outcome) == pytest.approx(toolbox.nll_gaussian(*data), rel=1e-9)
    assert crps(forecast, outcome) == pytest.approx(toolbox.crps_gaussian(*data), rel=1e-9)
    for level in (0.5, 0.9):
        assert coverage(forecast, outcome, level) == toolbox.get_proportion_in_interval(*data, level)


def test_curve_and_error_agree_with_uncertainty_toolbox(data):
    mean, std, outcome = data
    # The toolbox takes `mean - outcome` as the error, which mirrors the curve of the thesis's equation 4.3.
    mirrored = -mean, std, -outcome
    expected = toolbox.get_proportion_lists_vectorized(*mirrored, prop_type="quantile")
    np.testing.assert_allclose(calibration_curve(Forecast(mean, std), outcome), expected)
    root_mean = toolbox.root_mean_squared_calibration_error(*data, prop_type="quantile", vectorized=True)
    assert calibration_error(Forecast(mean, std), outcome) == pytest.approx(100 * root_mean**2)


def test_curve_by_hand():
    outcome = stats.norm.ppf([0.1, 0.2, 0.3, 0.9])
    levels, observed = calibration_curve(Forecast(np.zeros(4), 1), outcome, n_levels=5)
    assert levels.tolist() == [0, 0.25, 0.5, 0.75, 1]
    assert observed.tolist() == [0, 0.5, 0.75, 0.75, 1]
    assert calibration_error(Forecast(np.zeros(4), 1), outcome, n_levels=5) == 2 * 0.25**2


def test_outcomes_far_in_the_tails():
    outcome = np.array([-1e4, 1e4])
    forecast = Forecast(np.zeros(2), 1)
    assert calibration_curve(forecast, outcome, 3)[1].tolist() == [0, 0.5, 1]
    assert crps(forecast, outcome) == pytest.approx(1e4 - 1 / np.sqrt(np.pi))
    assert nll(forecast, outcome) == pytest.approx(-stats.norm.logpdf(1e4))


@pytest.mark.parametrize("method", ["isotonic", "platt"])
@pytest.mark.parametrize("outcome", [-3.0, 1.2, 9.0])
def test_closed_forms_of_a_recalibrated_forecast_match_integrals_of_its_cdf(method, outcome):
    errors = np.random.default_rng(0).gamma(3, size=300) - 2
    forecast = Recalibrator(method).fit(np.zeros(300), 1, errors).predict(1.0, 2.0)
    edges, step = np.linspace(-80, 80, 160_001, retstep=True)
    middles, masses = edges[1:] - step / 2, np.diff(forecast.cdf(edges))
    assert forecast.mean == pytest.approx(middles @ masses, abs=1e-3)
    assert sharpness(forecast) == pytest.approx(np.sqrt((middles - forecast.mean) ** 2 @ masses), rel=1e-3)
    assert crps(forecast, outcome) == pytest.approx(
        np.sum((forecast.cdf(middles) - (middles >= outcome)) ** 2) * step, rel=1e-4
    )
    slope = (forecast.cdf(outcome + 1e-6) - forecast.cdf(outcome - 1e-6)) / 2e-6
    assert nll(forecast, outcome) == pytest.approx(-np.log(slope), abs=1e-4)


def test_dimensions_are_pooled(data):
    flat = summarize(Forecast(*data[:2]), data[2])
    mean, std, outcome = (array.reshape(-1, 4) for array in data)
    assert summarize(Forecast(mean, std), outcome) == pytest.approx(flat)


@pytest.mark.parametrize("metric", [calibration_curve, calibration_error, coverage, nll, crps])
@pytest.mark.parametrize(
    ("mean", "outcome", "cause"),
    [([0, 0], [[1], [2]], "shape"), ([0, 0], [1], "shape"), ([0, 0], [1, np.nan], r"NaN.*\[1\]"), ([], [], "Too few")],
)
def test_bad_outcomes_are_named(metric, mean, outcome, cause):
    with pytest.raises(ValueError, match=cause):
        metric(Forecast(mean, 1), outcome)
