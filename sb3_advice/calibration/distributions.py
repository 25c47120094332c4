"""Forecasts of the form ``mean + std * error``, and the distribution of that standardised error."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

#: Normal scores beyond this have a probability below 1e-32, so it stands in for infinity.
SCORE_LIMIT = 12.0
#: How many equally likely values ``sample`` chooses among.
N_ATOMS = 4096


class ErrorDistribution:
    """
    A standard normal variable, the score, bent by a rising piecewise-linear map.

    The isotonic map, Platt's and the plain Gaussian all take this form, which has closed-form densities and scores.

    :param scores: The rising scores at which the map bends, ``(n_knots,)``, from ``-SCORE_LIMIT`` to ``SCORE_LIMIT``.
    :param knots: The errors at those scores: ``(n_knots,)``, or ``(n_dims, n_knots)`` for a map per dimension.
    """

    def __init__(self, scores: np.ndarray, knots: np.ndarray) -> None:
        self.scores, self.knots = scores, knots

    def __reduce__(self) -> tuple:
        # Leaves the cached table out of saved models.
        return type(self), (self.scores, self.knots)

    @property
    def shape(self) -> tuple[int, ...]:
        """``()`` for one map, ``(n_dims,)`` for a map per dimension."""
        return self.knots.shape[:-1]

    def cdf(self, errors: np.ndarray) -> np.ndarray:
        return ndtr(self._per_dimension(lambda values, knots: _invert(values, self.scores, knots)[0], errors))

    def quantile(self, levels: ArrayLike) -> np.ndarray:
        return self._per_dimension(lambda scores, knots: np.interp(scores, self.scores, knots), ndtri(levels))

    def log_density(self, errors: np.ndarray) -> np.ndarray:
        return self._per_dimension(lambda values, knots: _log_density(values, self.scores, knots), errors)

    def crps(self, errors: np.ndarray) -> np.ndarray:
        return self._per_dimension(lambda values, knots: _crps(values, self.scores, knots), errors)

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """
        Draw errors by looking them up in ``table``, which costs less than drawing Gaussians.

        :param shape: The shape of the result. It ends in ``n_dims`` where there is a map per dimension.
        """
        atoms = rng.integers(N_ATOMS, size=shape, dtype=np.uint16)
        offsets = N_ATOMS * np.arange(self.shape[0]) if self.shape else 0
        return self.table.take(atoms + offsets)

    @cached_property
    def table(self) -> np.ndarray:
        """Equally likely errors, ``(N_ATOMS,)`` or ``(n_dims, N_ATOMS)``."""
        levels = (np.arange(N_ATOMS) + 0.5) / N_ATOMS
        return np.ascontiguousarray(self.quantile(levels[:, None] if self.shape else levels).T)

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation."""
        scores, density = self.scores, _normal_density(self.scores)
        slopes = np.diff(self.knots) / np.diff(scores)
        offsets = self.knots[..., :-1] - slopes * scores[:-1]
        # The integrals of 1, u and u^2 against the normal density, over each piece.
        mass, first = np.diff(ndtr(scores)), -np.diff(density)
        second = mass - np.diff(scores * density)
        mean = offsets @ mass + slopes @ first
        offsets = offsets - mean[..., None]
        return mean, np.sqrt(offsets**2 @ mass + 2 * (offsets * slopes) @ first + slopes**2 @ second)

    def _per_dimension(self, function: Callable[[np.ndarray, np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
        if not self.shape:
            return function(values, self.knots)
        values = np.broadcast_to(values, np.broadcast_shapes(np.shape(values), self.shape))
        return np.stack([function(values[..., dim], knots) for dim, knots in enumerate(self.knots)], axis=-1)


GAUSSIAN = ErrorDistribution(np.array([-SCORE_LIMIT, SCORE_LIMIT]), np.array([-SCORE_LIMIT, SCORE_LIMIT]))


class Forecast:
    """
    One distribution for each element of ``mean``: that of ``mean + std * error``.

    ``Forecast(mean, std)`` is a forecaster's own Gaussian; ``Recalibrator.predict`` returns the repaired one.
    Arguments of the methods broadcast against ``mean``.

    :param mean: The forecaster's means.
    :param std: Its standard deviations: of the same shape, or one number.
    :param errors: The distribution of ``(outcome - mean) / std``.
    """

    def __init__(self, mean: ArrayLike, std: ArrayLike, errors: ErrorDistribution = GAUSSIAN) -> None:
        self.location, self.scale, self.errors = _finite("mean", mean), _finite("std", std), errors
        self.shape = self.location.shape
        if self.scale.ndim and self.scale.shape != self.shape:
            raise ValueError(f"`mean` has shape {self.shape} and `std` has shape {self.scale.shape}; they must match.")
        if self.scale.size and self.scale.min() <= 0:
            raise ValueError(f"`std` must be positive, but holds {self.scale.min():g}: zero variance has no scale to repair.")
        if errors.shape and self.shape[-1:] != errors.shape:
            raise ValueError(f"The recalibrator has {errors.shape[0]} dimensions, but `mean` has shape {self.shape}.")

    @property
    def mean(self) -> np.ndarray:
        """The distribution's mean, which recalibration moves where the forecaster is biased."""
        return self.location + self.scale * self.errors.moments[0]

    @property
    def std(self) -> np.ndarray:
        """The distribution's standard deviation."""
        return np.broadcast_to(self.scale * self.errors.moments[1], self.shape)

    def cdf(self, outcome: ArrayLike) -> np.ndarray:
        """:return: The probability of a value of at most ``outcome``."""
        return self.errors.cdf(self._standardize(outcome))

    def quantile(self, level: ArrayLike) -> np.ndarray:
        """:return: The value that outcomes stay below with probability ``level``."""
        return self.location + self.scale * self.errors.quantile(self._levels(level))

    def interval(self, level: ArrayLike = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """:return: The ends of the central interval that holds the outcome with probability ``level``."""
        half = self._levels(level) / 2
        return self.quantile(0.5 - half), self.quantile(0.5 + half)

    def sample(self, rng: np.random.Generator | int | None = None, n_samples: int | None = None) -> np.ndarray:
        """
        :param rng: A generator or a seed.
        :param n_samples: If given, the result has a leading axis of this length.
        :return: Independent draws, one for each element of ``mean``.
        """
        shape = self.shape if n_samples is None else (n_samples, *self.shape)
        return self.location + self.scale * self.errors.sample(np.random.default_rng(rng), shape)

    def log_density(self, outcome: ArrayLike) -> np.ndarray:
        return self.errors.log_density(self._standardize(outcome)) - np.log(self.scale)

    def crps(self, outcome: ArrayLike) -> np.ndarray:
        """:return: The continuous ranked probability score of each outcome, in the outcome's units."""
        return self.scale * self.errors.crps(self._standardize(outcome))

    def paired(self, outcome: ArrayLike) -> np.ndarray:
        """:return: ``outcome`` as an array, if it holds one finite number for each distribution."""
        values = _finite("outcome", outcome)
        if values.shape != self.shape:
            raise ValueError(f"The forecasts have shape {self.shape} and `outcome` has shape {values.shape}; they must match.")
        if not values.size:
            raise ValueError("Too few points: `outcome` is empty.")
        return values

    def _standardize(self, outcome: ArrayLike) -> np.ndarray:
        values = self._broadcastable("outcome", outcome)
        if np.isnan(values).any():
            raise ValueError("`outcome` holds NaN.")
        return (values - self.location) / self.scale

    def _levels(self, level: ArrayLike) -> np.ndarray:
        levels = self._broadcastable("level", level)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"`level` is a probability from 0 to 1, not {levels}.")
        return levels

    def _broadcastable(self, what: str, value: ArrayLike) -> np.ndarray:
        values = np.asarray(value, dtype=np.float64)
        if any(1 not in sizes and sizes[0] != sizes[1] for sizes in zip(values.shape[::-1], self.shape[::-1], strict=False)):
            raise ValueError(f"The forecasts have shape {self.shape} and `{what}` has shape {values.shape}; they must match.")
        return values


def _finite(what: str, value: ArrayLike) -> np.ndarray:
    values = np.asarray(value, dtype=np.float64)
    finite = np.isfinite(values)
    if not finite.all():
        raise ValueError(f"`{what}` holds NaN or infinity, first at index {np.argwhere(~finite)[0].tolist()}.")
    return values


def _normal_density(scores: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * scores**2) / np.sqrt(2 * np.pi)


def _invert(errors: np.ndarray, scores: np.ndarray, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """:return: Each error's score, the piece that it lies in, and that piece's slope. The end pieces run on for ever."""
    piece = np.searchsorted(knots[1:-1], errors, side="right")
    slope = (np.diff(knots) / np.diff(scores))[piece]
    # Only a point mass has flat end pieces. Its score jumps from minus to plus infinity.
    with np.errstate(divide="ignore", invalid="ignore"):
        score = scores[piece] + (errors - knots[piece]) / slope
    return np.where(np.isnan(score), np.inf, score), piece, slope


def _log_density(errors: np.ndarray, scores: np.ndarray, knots: np.ndarray) -> np.ndarray:
    score, _, slope = _invert(errors, scores, knots)
    return -0.5 * score**2 - np.log(np.sqrt(2 * np.pi) * np.maximum(slope, np.finfo(float).tiny))


def _crps(errors: np.ndarray, scores: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The integral of F^2 below each error plus that of (1 - F)^2 above it, piece by piece."""

    def area(u: np.ndarray) -> np.ndarray:
        # The integral of Phi^2 up to u.
        return u * ndtr(u) ** 2 + 2 * _normal_density(u) * ndtr(u) - ndtr(np.sqrt(2) * u) / np.sqrt(np.pi)

    inside = np.clip(errors, knots[0], knots[-1])
    score, piece, slope = _invert(inside, scores, knots)
    score = np.minimum(score, SCORE_LIMIT)
    slopes = np.diff(knots) / np.diff(scores)
    below = np.append(0, np.cumsum(slopes * np.diff(area(scores))))
    above = np.append(np.cumsum((slopes * -np.diff(area(-scores)))[::-1])[::-1], 0)
    own_piece = area(score) - area(scores)[piece] + area(-score) - area(-scores)[piece + 1]
    return below[piece] + slope * own_piece + above[piece + 1] + np.abs(errors - inside)
