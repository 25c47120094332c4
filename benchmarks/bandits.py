"""
Measure the bandits.

    python benchmarks/bandits.py table [--data DIR]   the six tasks over 10 seeds, and docs/images/bandit_regret.png
    python benchmarks/bandits.py speed                select plus update, against MABWiser's LinUCB

DIR holds copies of the UCI sets, named mushroom*.csv*, covertype*.csv*, adult*.csv* and census*.csv*.
Without it they are downloaded.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from sb3_advice.bandits import CalLinUCB, LinUCB
from sb3_advice.bandits.datasets import GENERATED, LABELS, TASKS, load_task
from sb3_advice.bandits.tasks import LinearTask, Rounds
from sb3_advice.experiments.bandits import compare, draw_regret, play, with_interval

N_STEPS = 1200
IMAGES = Path(__file__).parents[1] / "docs" / "images"


def table(data: Path | None) -> None:
    comparisons = {}
    print("| Task | LinUCB, alpha 1 | CalLinUCB | Paired gain | Best alpha in hindsight | Optimal | Regrets |")
    for name in TASKS:
        csv = None
        if data and name in LABELS and not (csv := next(data.glob(f"{name}*.csv*"), None)):
            print(f"| {name} | not run: no copy in {data} |")
            continue
        task = load_task(name, csv)
        if task.max_steps < N_STEPS:
            print(f"| {name} | not run: {task.max_steps} rows |")
            continue
        plain, calibrated, tuned, alpha, optimal = comparisons[name] = compare(task, N_STEPS)
        cells = [
            *map(with_interval, (plain.rewards, calibrated.rewards, calibrated.rewards - plain.rewards)),
            f"{with_interval(tuned.rewards)} ({alpha:g})",
            f"{optimal.mean():,.0f}",
            ", ".join(with_interval(result.regret[:, -1]) for result in (plain, calibrated, tuned)),
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    figure = Figure(figsize=(12, 7), layout="constrained")
    for index, (name, comparison) in enumerate(comparisons.items(), 1):
        draw_regret(figure.add_subplot(2, 3, index), comparison, name.capitalize())
    figure.savefig(IMAGES / "bandit_regret.png", dpi=80)


def play_mabwiser(rounds: Rounds) -> None:
    from mabwiser.mab import MAB, LearningPolicy

    bandit = MAB(list(range(rounds.rewards.shape[1])), LearningPolicy.LinUCB(alpha=1.0))
    bandit.fit([0], rounds.rewards[:1, 0], rounds.contexts[:1])
    for context, rewards in zip(rounds.contexts[:, None], rounds.rewards, strict=True):
        arm = bandit.predict(context)
        bandit.partial_fit([arm], [rewards[arm]], context)


def microseconds_a_step(run: Callable[[], object]) -> float:
    started = time.process_time()
    run()
    return (time.process_time() - started) / N_STEPS * 1e6


def speed() -> None:
    import mabwiser.mab  # noqa: F401  (not on the clock)

    for sizes in ((5, 10), (7, 54), (14, 93)):
        rounds = LinearTask(GENERATED["linear"].noise, *sizes).draw(N_STEPS, np.random.default_rng(0))
        with threadpool_limits(1):
            theirs = microseconds_a_step(partial(play_mabwiser, rounds))
            ours = {kind.__name__: microseconds_a_step(partial(play, kind(*sizes), rounds)) for kind in (LinUCB, CalLinUCB)}
        ratios = ", ".join(f"{name} {cost:.0f} us ({theirs / cost:.1f}x)" for name, cost in ours.items())
        print(f"{sizes[0]} arms, {sizes[1]} features: MABWiser {theirs:.0f} us, {ratios}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["table", "speed"])
    parser.add_argument("--data", type=Path, metavar="DIR")
    args = parser.parse_args()
    table(args.data) if args.what == "table" else speed()
