"""LinUCB against CalLinUCB on one task: rewards, regret and its plot."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from sb3_advice.bandits import CalLinUCB, LinUCB
from sb3_advice.bandits.tasks import Rounds, Task
from sb3_advice.common.checks import check_count
from sb3_advice.experiments.plotting import draw_band

#: The widths that the best one in hindsight is chosen from.
ALPHAS = (0.0, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0)
WARMUP_PULLS = 3


class Result(NamedTuple):
    """
    :param rewards: The total reward of each seed.
    :param regret: The expected reward lost so far against the best arms, ``(n_seeds, n_steps)``.
    """

    rewards: np.ndarray
    regret: np.ndarray


class Comparison(NamedTuple):
    """
    :param best_alpha: The one of ``ALPHAS`` with the highest mean reward on these very seeds, whose result is ``tuned``.
    :param optimal: The expected total reward of always pulling the best arm, for each seed.
    """

    plain: Result
    calibrated: Result
    tuned: Result
    best_alpha: float
    optimal: np.ndarray

    def by_name(self) -> dict[str, Result]:
        return {
            "LinUCB, alpha 1": self.plain,
            "CalLinUCB": self.calibrated,
            f"LinUCB, best alpha in hindsight ({self.best_alpha:g})": self.tuned,
        }


def play(bandit: LinUCB, rounds: Rounds) -> tuple[float, np.ndarray]:
    """:return: The total reward, and the regret after each step."""
    arms = []
    for context, rewards in zip(rounds.contexts, rounds.rewards, strict=True):
        arms.append(bandit.select(context))
        bandit.update(context, arms[-1], rewards[arms[-1]])
    pulled = np.arange(len(arms)), arms
    return rounds.rewards[pulled].sum(), np.cumsum(rounds.expected.max(axis=1) - rounds.expected[pulled])


def compare(task: Task, n_steps: int = 1200, n_seeds: int = 10, progress_bar: bool = False) -> Comparison:
    """Play seeds 0 to ``n_seeds - 1``. Within a seed, every bandit meets the same contexts and rewards."""
    n_steps, n_seeds = check_count("n_steps", n_steps, 1), check_count("n_seeds", n_seeds, 1)
    sizes, runs, optimal = (task.n_arms, task.n_features), [], []
    # A step's products are too small to share among threads.
    with threadpool_limits(1):
        for seed in tqdm(range(n_seeds), unit="seed", leave=False, disable=None if progress_bar else True):
            rounds = task.draw(n_steps, np.random.default_rng(seed))
            row = [play(LinUCB(*sizes, alpha, WARMUP_PULLS), rounds) for alpha in ALPHAS]
            runs.append([*row, play(CalLinUCB(*sizes, warmup_pulls=WARMUP_PULLS), rounds)])
            optimal.append(rounds.expected.max(axis=1).sum())
    *fixed, calibrated = (Result(*map(np.array, zip(*seeds, strict=True))) for seeds in zip(*runs, strict=True))
    best = int(np.argmax([result.rewards.mean() for result in fixed]))
    return Comparison(fixed[ALPHAS.index(1.0)], calibrated, fixed[best], ALPHAS[best], np.array(optimal))


def half_width(values: np.ndarray) -> np.ndarray:
    """:return: Half of the 95% t interval of the mean over the first axis; NaN for one seed."""
    if len(values) < 2:
        return np.full(values.shape[1:], np.nan)
    return stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)


def with_interval(values: np.ndarray) -> str:
    return f"{round(values.mean()):,}" + (f" +/- {half_width(values):,.0f}" if len(values) > 1 else "")


def tabulate(comparison: Comparison) -> pd.DataFrame:
    """:return: Means over seeds with their 95% intervals, as text. The gain is paired by seed."""
    rows = {
        name: {
            "reward": with_interval(result.rewards),
            "gain over alpha 1": with_interval(result.rewards - comparison.plain.rewards),
            "regret": with_interval(result.regret[:, -1]),
        }
        for name, result in comparison.by_name().items()
    }
    rows["Optimal"] = {"reward": with_interval(comparison.optimal)}
    return pd.DataFrame.from_dict(rows, orient="index").fillna("")


def draw_regret(axes: Axes, comparison: Comparison, title: str) -> None:
    """Draw each bandit's mean regret, with its 95% interval."""
    for (name, result), color in zip(comparison.by_name().items(), ("tab:red", "tab:blue", "gray"), strict=True):
        steps = np.arange(1, result.regret.shape[1] + 1)
        draw_band(axes, steps, result.regret.mean(axis=0), half_width(result.regret), color, label=name)
    axes.set_title(title, parse_math=False)
    axes.set(xlabel="Step", ylabel="Cumulative regret")
    axes.legend(fontsize="small")
