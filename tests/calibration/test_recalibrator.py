import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.isotonic import IsotonicRegression

from sb3_advice.calibration import Forecast, Recalibrator, calibration_error, coverage, crps, nll

METHODS = ["isotonic", "platt"]
LEVELS = np.linspace(0.02, 0.98, 49)


def draw(errors, seed, shape=20_000):
    """Forecasts whose standardised errors follow the SciPy distribution ``errors``."""
    rng = np.random.default_rng(seed)
    mean, std = rng.normal(size=shape), rng.uniform(0.5, 2, shape)
    return mean, std, mean + std * errors.rvs(shape, random_state=rng)


@pytest.mark.parametrize("method", METHODS)
def test_a_perfect_forecaster_stays_as_it_was(method):
    recalibrator = Recalibrator(method).fit(*draw(stats.norm(), 0, 100_000))
    np.testing.assert_allclose(recalibrator.predict(3, 2).quantile(LEVELS), stats.norm(3, 2).ppf(LEVELS), atol=0.05)
    mean, std, outcome = draw(stats.norm(), 1)
    before, after = Forecast(mean, std), recalibrator.predict(mean, std)
    np.testing.assert_allclose(after.cdf(outcome), before.cdf(outcome), atol=0.005)
    np.testing.assert_allclose(after.std, std, rtol=0.01)
    assert nll(after, outcome) == pytest.approx(nll(before, outcome), abs=0.01)
    assert crps(after, outcome) == pytest.approx(crps(before, outcome), rel=0.001)


@pytest.mark.parametrize(
    ("method", "errors"),
    [
        ("isotonic", stats.norm(40, 100)),  # Probabilities would all round to 0 or 1.
        ("isotonic", stats.norm(0, 0.01)),
        ("isotonic", stats.cauchy(1)),
        ("isotonic", stats.expon()),
        ("isotonic", stats.dweibull(5)),
        ("platt", stats.norm(0.7, 0.6)),
        ("platt", stats.norm(-0.5, 1.4)),
    ],
)
def test_fresh_outcomes_are_covered(method, errors):
    mean, std, outcome = draw(errors, 1)
    forecast = Recalibrator(method).fit(*draw(errors, 0)).predict(mean, std)
    assert calibration_error(forecast, outcome) < calibration_error(Forecast(mean, std), outcome) / 20
    for level in (0.5, 0.9):
        assert coverage(forecast, outcome, level) == pytest.approx(level, abs=0.015 if method == "isotonic" else 0.03)


def test_the_default_is_the_isotonic_regression():
    mean, std, outcome = draw(stats.norm(0.5, 1.5), 0, 2000)
    claimed = Forecast(mean, std).cdf(outcome)
    expected = IsotonicRegression().fit_transform(claimed, stats.rankdata(claimed) / 2001)
    np.testing.assert_allclose(Recalibrator().fit(mean, std, outcome).predict(mean, std).cdf(outcome), expected, atol=0.005)


@pytest.mark.parametrize("method", METHODS)
def test_each_dimension_has_its_own_map(method):
    data = draw(stats.norm([0, 2, -1], [1, 0.2, 3]), 0, (500, 3))
    together = Recalibrator(method).fit(*data).predict(np.zeros((2, 4, 3)), 1)
    samples = together.sample(0, n_samples=1000)
    assert samples.shape == (1000, 2, 4, 3)
    for dim in range(3):
        alone = Recalibrator(method).fit(*(array[:, dim] for array in data)).predict(0, 1)
        for name in ("quantile", "cdf", "crps", "log_density"):
            np.testing.assert_allclose(getattr(together, name)(0.3)[..., dim], getattr(alone, name)(0.3))
        np.testing.assert_allclose(together.std[..., dim], alone.std)
        assert stats.kstest(samples[..., dim].ravel(), alone.cdf).pvalue > 0.001
    assert abs(np.corrcoef(samples.reshape(-1, 3).T)[0, 1]) < 0.05


def test_samples_follow_the_cdf_and_the_seed():
    forecast = Recalibrator().fit(*draw(stats.expon(), 0)).predict(np.full(5000, 2.0), 3.0)
    samples = forecast.sample(np.random.default_rng(0))
    assert stats.kstest(forecast.cdf(samples), "uniform").pvalue > 0.01
    assert np.array_equal(samples, forecast.sample(0))


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(-1000, 1000) | st.integers(-1, 1), min_size=10, max_size=60), st.sampled_from(METHODS))
def test_any_errors_give_a_distribution(errors, method):
    forecast = Recalibrator(method, window=60).update(np.zeros(len(errors)), 1, errors).predict(0, 1)
    probabilities = forecast.cdf([-np.inf, *np.linspace(-3000, 3000, 601), np.inf])
    assert (probabilities[0], probabilities[-1]) == (0, 1)
    assert (np.diff(probabilities) >= 0).all()
    quantiles = forecast.quantile(LEVELS)
    assert (np.diff(quantiles) >= 0).all()
    assert (forecast.cdf(quantiles + 1e-6) >= LEVELS - 1e-9).all()
    assert (forecast.cdf(quantiles - 1e-6) <= LEVELS + 1e-9).all()
    assert (forecast.crps(errors) >= -1e-9).all()


def test_an_outcome_that_recurs_is_inside_its_interval():
    outcome = np.where(np.arange(100) < 95, 0.7, 0.0)
    mean, std = np.full(100, 0.1), 0.3
    assert coverage(Recalibrator().fit(mean, std, outcome).predict(mean, std), outcome, 0.5) == 0.95


def test_a_window_forgets():
    old, new = draw(stats.norm(5), 0, 300), draw(stats.norm(0, 3), 1, 200)
    sliding = Recalibrator(window=200).fit(*old)
    assert sliding.predict(0, 1).quantile(0.5) == pytest.approx(5, abs=0.3)
    for point in zip(*new, strict=True):
        sliding.update(*point)
    assert np.array_equal(sliding.errors.knots, Recalibrator().fit(*new).errors.knots)


def test_inputs_are_left_alone_and_a_pickle_stays_small():
    data = draw(stats.norm(), 0)
    recalibrator = Recalibrator().fit(*data)
    assert np.array_equal(data, draw(stats.norm(), 0))
    samples = recalibrator.predict(0, 1).sample(0, 10)
    saved = pickle.dumps(recalibrator)
    assert len(saved) < 10_000
    assert np.array_equal(pickle.loads(saved).predict(0, 1).sample(0, 10), samples)


ZEROS, RAMP = np.zeros(20), np.arange(20.0)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((ZEROS[:9], 1, RAMP[:9]), "Too few points.*given 9"),
        ((ZEROS, RAMP, RAMP), "`std` must be positive"),
        ((ZEROS, 1, ZEROS), "zero variance"),
        ((np.zeros((20, 2)), 1, np.c_[RAMP, ZEROS]), "zero variance in dimension 1"),
        ((np.where(RAMP == 3, np.nan, 0), 1, RAMP), r"`mean` holds NaN.*\[3\]"),
        ((ZEROS, np.inf, RAMP), "`std` holds NaN or infinity"),
        ((ZEROS, np.ones((20, 1)), RAMP), "must match"),
        ((ZEROS, 1, RAMP[:, None]), "must match"),
        ((np.zeros((20, 1, 1)), 1, RAMP[:, None, None]), "n_dims"),
    ],
)
def test_a_bad_fit_is_named_and_changes_nothing(method, arguments, cause):
    recalibrator = Recalibrator(method).fit(ZEROS, 1, RAMP)
    before = recalibrator.errors
    with pytest.raises(ValueError, match=cause):
        recalibrator.fit(*arguments)
    assert recalibrator.errors is before


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Recalibrator("isotonik"), "Did you mean 'isotonic'"),
        (lambda: Recalibrator(window=3), "at least 10"),
        (lambda: Recalibrator().predict(0, 1), "Call `fit`"),
        (lambda: Recalibrator().update(0, 1, 0), "needs a window"),
        (lambda: Recalibrator(window=50).update(0, 1, 0).predict(0, 1), "has 1"),
        (lambda: Recalibrator(window=50).update([[0, 0]], 1, [[1, 2]]).update([0, 0], 1, [1, 2]), "do not fit"),
        (lambda: Recalibrator().fit(np.zeros((20, 2)), 1, np.c_[RAMP, RAMP]).predict(ZEROS, 1), "2 dimensions"),
        (lambda: Forecast(0, 1).quantile(90), "from 0 to 1"),
        (lambda: Forecast(ZEROS, 1).cdf([1, 2]), "must match"),
        (lambda: Forecast(0, 1).cdf(np.nan), "NaN"),
    ],
)
def test_misuse_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
