"""The claims of the thesis's chapter 3, each judged on our runs. docs/results.md states the rules."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial

import pandas as pd
from thesis_tables import (
    ACROBOT,
    CARTPOLE,
    CONDITIONS,
    FIXED,
    LUNARLANDER,
    MOUNTAINCAR,
    RAQT,
    RESULTS,
    RUNS,
    THESIS,
    Rows,
    at_episode,
    pick,
)

from sb3_advice.experiments.report.statistics import welch
from sb3_advice.experiments.report.tables import number, with_interval

ENSEMBLE, DROPOUT, VARNET = FIXED
ENSEMBLE_RAQT, DROPOUT_RAQT, VARNET_RAQT = RAQT
BUDGET = 2000
RAQT_START = 0.75
#: A student has "started asking" once it has made this many calls.
FIRST_CALLS = 20
MIN_SEEDS = 3

#: From a condition's name to a value for each seed.
Measure = Callable[[str], pd.Series]
#: The verdict, and the figures behind it.
Finding = tuple[str, str]


def judge(pairs: dict[str, tuple[pd.Series, pd.Series]], margin: float | None = None) -> Finding:
    """Judge that in every pair the first is greater or, with a ``margin``, that the two are within it."""
    verdicts, evidence = [], []
    for name, (first, second) in pairs.items():
        if min(first.count(), second.count()) < MIN_SEEDS:
            raise ValueError(f"{name}: a verdict needs {MIN_SEEDS} seeds a side. Finish run_thesis.sh first.")
        test = welch(first.dropna(), second.dropna())
        difference = test["difference"]
        low, high = (difference, difference) if math.isnan(test["p"]) else (test["low"], test["high"])
        if margin is None:
            holds, fails = low > 0, high <= 0
        else:
            holds, fails = -margin < low and high < margin, low > 0 or high < 0
        verdicts.append("holds" if holds else "fails" if fails else "inconclusive")
        evidence.append(f"{name}: {with_interval(difference, low, high)}")
    return next(verdict for verdict in ("fails", "inconclusive", "holds") if verdict in verdicts), "; ".join(evidence)


def above(measure: Measure, firsts: Sequence[str], seconds: Sequence[str], margin: float | None = None) -> Finding:
    return judge({f"{a} - {b}": (measure(a), measure(b)) for a, b in itertools.product(firsts, seconds)}, margin)


def alike(env: str, measure: Measure, firsts: Sequence[str], second: str) -> Finding:
    printed = {name: THESIS[env][name]["auc"][0] for name in CONDITIONS}
    return above(measure, firsts, [second], margin=(max(printed.values()) - printed["no advice"]) / 2)


def by_majority(outcomes: dict[str, pd.Series]) -> Finding:
    evidence = "; ".join(f"{name}: {outcome.sum()} of {len(outcome)} seeds" for name, outcome in outcomes.items())
    return "holds" if all(outcome.mean() > 0.5 for outcome in outcomes.values()) else "fails", evidence


def of_run(env: str, column: str, **where: object) -> Measure:
    return lambda condition: pick(RUNS, env, condition, **where)[column]


def at(env: str, column: str, episode: int) -> Measure:
    return lambda condition: at_episode(env, condition, episode)[column]


def over(env: str, column: str, first: int, last: int, statistic: str) -> Measure:
    rows = RESULTS[RESULTS["checkpoint"].between(first, last)]
    return lambda condition: pick(rows, env, condition).groupby("seed")[column].agg(statistic)


def spent(env: str, conditions: Sequence[str], episode: int) -> Finding:
    return by_majority({name: at(env, "calls", episode)(name) == BUDGET for name in conditions})


def ensemble_waits(env: str, episode: int) -> Finding:
    return by_majority({ENSEMBLE: at(env, "calls", episode)(ENSEMBLE) < FIRST_CALLS})


def variances_differ(env: str, first: int, last: int, claimed: bool) -> Finding:
    """:param claimed: Whether the heads' variances over these episodes are said to differ more than tenfold."""
    medians = {name: over(env, "train_uncertainty", first, last, "mean")(name).median() for name in FIXED}
    differ = max(medians.values()) > 10 * min(medians.values())
    return "holds" if differ == claimed else "fails", "; ".join(f"{name}: {number(value)}" for name, value in medians.items())


def first_success(condition: str) -> pd.Series:
    """:return: The episode of the first evaluation in which MountainCar's goal is reached; 610 if there is none."""
    rows = pick(RESULTS, MOUNTAINCAR, condition)
    return rows["checkpoint"].where(rows["return"] > -200, 610).groupby(rows["seed"]).min()


def spread_over_settings(condition: str) -> pd.Series:
    """:return: For each seed, the standard deviation of CartPole's AUC over the head's four settings."""
    runs = pick(RUNS, CARTPOLE, condition, "thesis_grid", threshold=0.3)
    return runs[runs["seed"] < 5].groupby("seed")["auc"].std()


def on_every_task(env: str) -> dict[str, Finding]:
    auc = of_run(env, "auc")
    findings = {"Varnet's AUC is above no advice's": above(auc, [VARNET], ["no advice"])}
    if env in (CARTPOLE, ACROBOT):
        findings["Varnet has the highest AUC"] = above(auc, [VARNET], [ENSEMBLE, DROPOUT])
    else:
        findings["Varnet and the ensemble are alike"] = alike(env, auc, [VARNET], ENSEMBLE)
    findings["Dropout has the lowest AUC"] = above(auc, [ENSEMBLE, VARNET], [DROPOUT])
    findings["Under RAQT too"] = above(auc, [ENSEMBLE_RAQT, VARNET_RAQT], [DROPOUT_RAQT])
    for fixed, raqt in zip(FIXED, RAQT, strict=True):
        findings[f"RAQT and the fixed threshold are alike for {fixed.split()[0]}"] = alike(env, auc, [raqt], fixed)
    if env != CARTPOLE:
        findings["RAQT spends the budget early (by episode 300)"] = spent(env, RAQT, 300)
    return findings


def on_cartpole() -> dict[str, Finding]:
    auc, calls = of_run(CARTPOLE, "auc"), of_run(CARTPOLE, "calls")
    with_budget = partial(of_run, CARTPOLE, "auc", sweep="thesis_pareto")
    early, late = (over(CARTPOLE, "train_uncertainty", first, first + 20, "mean")(DROPOUT) for first in (40, 80))
    end = at(CARTPOLE, "threshold", 100)(DROPOUT_RAQT)
    return {
        "Dropout and the ensemble are alike": alike(CARTPOLE, auc, [ENSEMBLE], DROPOUT),
        "Dropout spends its budget by episode 30": spent(CARTPOLE, [DROPOUT], 30),
        "The ensemble starts asking after episode 30": ensemble_waits(CARTPOLE, 30),
        "Varnet makes the fewest calls": above(calls, [ENSEMBLE, DROPOUT], [VARNET]),
        "The heads' variances differ in scale": variances_differ(CARTPOLE, 0, 100, claimed=True),
        "Dropout's variance keeps rising": judge({"episodes 71 to 100 - 31 to 60": (late, early)}),
        "RAQT's threshold rises for dropout": judge({"at the end - at the start": (end, pd.Series(RAQT_START, end.index))}),
        "RAQT saves dropout a third of its calls": judge(
            {f"two thirds of {DROPOUT} - {DROPOUT_RAQT}": (calls(DROPOUT) * 2 / 3, calls(DROPOUT_RAQT))}
        ),
        "Under RAQT varnet has the highest AUC": above(auc, [VARNET_RAQT], RAQT[:2]),
        "Under RAQT varnet reaches its final return with the fewest calls": above(
            of_run(CARTPOLE, "calls_to_100"), RAQT[:2], [VARNET_RAQT]
        ),
        "Varnet is best on a budget of 100": above(with_budget(budget=100), [VARNET], [ENSEMBLE, DROPOUT]),
        "Varnet is best on a budget of 500": above(with_budget(budget=500), [VARNET], [ENSEMBLE, DROPOUT]),
        "Dropout is best on a budget of 8,000": above(with_budget(budget=8000), [DROPOUT], [ENSEMBLE, VARNET]),
        "Dropout is the most sensitive to its setting": above(spread_over_settings, [DROPOUT], [ENSEMBLE, VARNET]),
    }


def on_acrobot() -> dict[str, Finding]:
    return {
        "Every head spends its budget by episode 150": spent(ACROBOT, FIXED, 150),
        "The ensemble starts asking after episode 50": ensemble_waits(ACROBOT, 50),
        "Varnet has the highest final return": above(of_run(ACROBOT, "final_return"), [VARNET], [ENSEMBLE, DROPOUT]),
        "The heads' variances end on one scale": variances_differ(ACROBOT, 560, 600, claimed=False),
    }


def on_mountaincar() -> dict[str, Finding]:
    variance = over(MOUNTAINCAR, "train_uncertainty", 60, 600, "mean")
    later = {f"{DROPOUT} - {name} - 100": (first_success(DROPOUT) - 100, first_success(name)) for name in (ENSEMBLE, VARNET)}
    return {
        "Varnet spends its budget by episode 150": spent(MOUNTAINCAR, [VARNET], 150),
        "Varnet's variance is the highest after episode 50": above(variance, [VARNET], [ENSEMBLE, DROPOUT]),
        "The ensemble has made fewer calls than varnet by episode 150": above(
            at(MOUNTAINCAR, "calls", 150), [VARNET], [ENSEMBLE]
        ),
        "Dropout first reaches the goal over 100 episodes later": judge(later),
    }


def on_lunarlander() -> dict[str, Finding]:
    early_auc, calls = over(LUNARLANDER, "return", 0, 140, "sum"), at(LUNARLANDER, "calls", 300)
    return {
        "Until episode 150 every head is like no advice": alike(LUNARLANDER, early_auc, FIXED, "no advice"),
        "The ensemble has made the fewest calls by episode 300": above(calls, [DROPOUT, VARNET], [ENSEMBLE]),
    }


def claims(env: str, particular: Callable[[], dict[str, Finding]]) -> Rows:
    yield ["Claim", "Verdict", "Evidence [95%]"]
    for claim, finding in (on_every_task(env) | particular()).items():
        yield [claim, *finding]


TABLES = {
    "claims_cartpole": partial(claims, CARTPOLE, on_cartpole),
    "claims_acrobot": partial(claims, ACROBOT, on_acrobot),
    "claims_mountaincar": partial(claims, MOUNTAINCAR, on_mountaincar),
    "claims_lunarlander": partial(claims, LUNARLANDER, on_lunarlander),
}
