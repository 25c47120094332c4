"""Replaying a shop's last days under each policy, and ordering for the day after."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sb3_advice.envs.perishable import Outcome, trade
from sb3_advice.inventory.errors import DemandErrors, recalibrate
from sb3_advice.inventory.forecaster import DemandForecaster, Forecasts
from sb3_advice.inventory.planner import Heuristic, Planner, Policy
from sb3_advice.inventory.sales import Periods, Sales, check_shelf_life, split

#: What the tuned heuristic chooses from.
FACTORS = np.arange(10, 201) / 20
CALIBRATED, UNCALIBRATED, HEURISTIC, TUNED = "calibrated planner", "uncalibrated planner", "1.5x heuristic", "tuned heuristic"


def place_order(policy: Policy, sales: Sales, day: int, stock: np.ndarray) -> np.ndarray:
    """:return: The units that bring ``stock`` to the policy's level: whole ones for counted items, none for inactive ones."""
    wanted = np.maximum(policy.level(day, stock) - stock.sum(axis=0), 0) * sales.active[day]
    return np.where(sales.counted[day], wanted.round(), wanted)


def replay(policy: Policy, sales: Sales, period: range, stock: np.ndarray) -> Iterator[Outcome]:
    """:return: Each day's outcome, with the recorded sales as demand. An item's first week is left out."""
    for day in period:
        order = place_order(policy, sales, day, stock)
        stock, outcome = trade(stock, order, np.where(sales.known[day], sales.units[day], 0))
        yield outcome


def tune_factor(sales: Sales, forecasts: Forecasts, period: range) -> float:
    """:return: The one of ``FACTORS`` whose heuristic earns the most in ``period``, over all items."""
    stock = np.zeros((forecasts.mean.shape[-1] - 1, len(FACTORS), len(sales.items)))
    outcomes = replay(Heuristic(forecasts, FACTORS[:, None]), sales, period, stock)
    return float(FACTORS[np.argmax(sum(outcome.reward.sum(axis=1) for outcome in outcomes))])


@dataclass(frozen=True, eq=False)
class Backtest:
    """
    :param forecasts: For the calibration and test periods, and the day after.
    :param factor: The tuned heuristic's.
    :param outcomes: Each policy's, in arrays of shape ``(n_test_days, n_items)``.
    :param calibration: Each planner's ``DemandErrors.judge`` of the test period.
    """

    sales: Sales
    periods: Periods
    forecasts: Forecasts
    factor: float
    outcomes: dict[str, Outcome]
    calibration: dict[str, dict[str, float]]
    seed: int

    def by_item(self) -> pd.DataFrame:
        """:return: Totals over the test period, indexed by policy and the item's names."""
        totals = {name: Outcome(*(part.sum(axis=0) for part in outcome)) for name, outcome in self.outcomes.items()}
        columns = {name: total._asdict() | {"reward": total.reward} for name, total in totals.items()}
        return pd.concat({name: pd.DataFrame(columns[name], self.sales.names) for name in columns}, names=["policy"])

    def totals(self) -> pd.DataFrame:
        """:return: A row for each policy."""
        return self.by_item().groupby(level=0, sort=False).sum()

    def next_orders(self, stock: np.ndarray | None = None) -> pd.DataFrame:
        """
        Plan the day after the last. With no test left to protect, the test period serves for calibration too.

        :param stock: What is really on the shelves, as from ``read_stock``. By default, nothing.
        :return: By item name: the expected demand, the stock and the order, which is NaN with under a week of history.
        """
        sales, day = self.sales, len(self.sales)
        shape = self.forecasts.mean.shape[-1] - 1, len(sales.items)
        stock = np.zeros(shape) if stock is None else np.asarray(stock, dtype=float)
        if stock.shape != shape or not (np.isfinite(stock) & (stock >= 0)).all():
            raise ValueError(f"`stock` must have shape {shape}, and be finite and not negative.")
        errors = recalibrate(sales, self.forecasts, range(self.periods.calibration.start, day), self.seed)
        order = place_order(Planner(self.forecasts, errors, seed=self.seed), sales, day, stock)
        blank = np.where(sales.known[day], 0, np.nan)
        expected = Heuristic(self.forecasts, 1).level(day, stock)
        columns = {"expected_demand": expected + blank, "in_stock": stock.sum(axis=0), "order": order + blank}
        return pd.DataFrame(columns, sales.names)


def backtest(
    sales: Sales,
    shelf_life: int = 5,
    calibration_days: int | None = None,
    test_days: int | None = None,
    n_updates: int = 3000,
    seed: int = 0,
    progress_bar: bool = False,
) -> Backtest:
    """
    Train on the first period, recalibrate and tune on the second, and run all four policies on the last from empty shelves.

    :param shelf_life: On how many days a unit can be sold, counting the day that it arrives.
    :param calibration_days: By default 90, or a quarter of a shorter history.
    :param test_days: Likewise.
    :param n_updates: The most gradient steps to train the forecaster for.
    """
    shelf_life = check_shelf_life(shelf_life)
    periods = training, calibration, test = split(len(sales), calibration_days, test_days)
    forecaster = DemandForecaster(shelf_life, n_updates, seed=seed).fit(sales.head(len(training)), progress_bar)
    forecasts = forecaster.predict(sales, range(calibration.start, len(sales) + 1))

    errors = {CALIBRATED: recalibrate(sales, forecasts, calibration, seed), UNCALIBRATED: DemandErrors()}
    factor = tune_factor(sales, forecasts, calibration)
    policies: dict[str, Policy] = {name: Planner(forecasts, errors[name], seed=seed) for name in errors}
    policies |= {HEURISTIC: Heuristic(forecasts), TUNED: Heuristic(forecasts, factor)}
    empty = np.zeros((shelf_life - 1, len(sales.items)))
    outcomes = {
        name: Outcome(*np.stack(list(replay(policy, sales, test, empty)), axis=1)) for name, policy in policies.items()
    }
    judged = {name: errors[name].judge(sales, forecasts, test, seed) for name in errors}
    return Backtest(sales, periods, forecasts, factor, outcomes, judged, seed)
