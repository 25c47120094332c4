"""What a backtest shows: its tables, its figure and its files."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from sb3_advice.common.tables import write_table
from sb3_advice.experiments.plotting import save_figure
from sb3_advice.experiments.report.statistics import bootstrap_interval
from sb3_advice.inventory.backtests import CALIBRATED, TUNED, Backtest

N_RESAMPLES = 2000
COLORS = ("tab:blue", "tab:red", "darkgray", "dimgray")
TITLES = {"shipped": "Shipped", "wasted": "Wasted", "stockouts": "Stock-outs", "reward": "Reward"}


def total_interval(values: np.ndarray) -> tuple[float, float]:
    """:return: The 95% bootstrap interval of the sum of ``values``. A few best sellers carry it, so it is skewed."""
    return bootstrap_interval(np.sum, values, N_RESAMPLES)


def tabulate(result: Backtest) -> pd.DataFrame:
    """:return: Each policy's totals as text, best first, and how far the calibrated planner is ahead of it."""
    totals = result.totals().sort_values("reward", ascending=False, kind="stable")
    number = ("{:,.0f}" if result.sales.counted[-1].all() or totals["shipped"].max() >= 1000 else "{:,.2f}").format
    table = totals.map(number).rename(columns={"stockouts": "stock-outs"})
    # Fewer items than this say nothing of their spread.
    with_interval = len(result.sales.items) >= 5
    leads = {}
    for name in table.index.drop(CALIBRATED):
        lead = (result.outcomes[CALIBRATED].reward - result.outcomes[name].reward).sum(axis=0)
        leads[name] = number(lead.sum()) + (" [{}, {}]".format(*map(number, total_interval(lead))) if with_interval else "")
    table["calibrated planner's lead" + " [95% over items]" * with_interval] = pd.Series(leads)
    return table.fillna("").rename(index={TUNED: f"{TUNED} ({result.factor:g}x)"}).rename_axis(None)


def describe(result: Backtest) -> str:
    """:return: The periods, the totals and the forecasts' calibration, for a terminal."""
    sales = result.sales
    lines = [f"Items: {len(sales.items):,}. Shelf life in days: {result.forecasts.mean.shape[-1]}."]
    for name, period in result.periods._asdict().items():
        lines.append(f"{name.capitalize():<12}{sales.date(period[0]).date()} to {sales.date(period[-1]).date()}")
    lines += ["", tabulate(result).to_string(), ""]
    lines += [
        f"The {name}'s 90% intervals held {scores['coverage_90']:.1%} of next days' demand, "
        f"and {scores['above_99']:.1%} passed its 99th percentile."
        for name, scores in result.calibration.items()
        if scores
    ]
    return "\n".join(lines)


def draw(result: Backtest) -> Figure:
    """:return: The units shipped under each policy, and its waste, stock-outs and reward as they add up."""
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    panels = dict(zip(TITLES, figure.subplots(2, 2).flat, strict=True))
    shipped = result.totals()["shipped"]
    bars = panels["shipped"].bar([name.replace(" ", "\n") for name in shipped.index], shipped, color=COLORS)
    panels["shipped"].bar_label(bars, fmt="{:,.0f}")
    panels["shipped"].margins(y=0.1)
    dates = [result.sales.date(day) for day in result.periods.test]
    for measure, axes in panels.items():
        axes.set(title=TITLES[measure], ylabel="Units")
        if measure != "shipped":
            for (name, outcome), color in zip(result.outcomes.items(), COLORS, strict=True):
                axes.plot(dates, getattr(outcome, measure).sum(axis=1).cumsum(), label=name, color=color)
            axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
            axes.set_ylabel("Units so far")
    panels["reward"].legend()
    return figure


def save(result: Backtest, stock: np.ndarray | None, orders: Path, items: Path, plot: Path) -> None:
    """Write the next day's orders, each item's totals and the figure."""
    sales, planned, totals = result.sales, result.next_orders(stock), result.by_item().reset_index(level=0)
    planned.insert(0, "date", str(sales.date(len(sales)).date()))
    for path, table in ((orders, planned), (items, totals)):
        names = table.index.to_frame(index=False)
        # The user's own columns may be called anything.
        names = names.rename(columns={name: f"item_{name}" for name in table.columns})
        write_table(path, pd.concat([names, table.reset_index(drop=True).apply(_tidy)], axis=1))
    save_figure(draw(result), plot, dpi=100)


def _tidy(column: pd.Series) -> pd.Series:
    if column.dtype != float:
        return column
    rounded = column.round(3)
    return rounded.astype("Int64") if (rounded.dropna() % 1 == 0).all() else rounded
