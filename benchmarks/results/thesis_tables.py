"""The tables of docs/results.md: our runs beside the thesis's figures."""

import math
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import yaml

from sb3_advice.experiments.report.statistics import PERCENTS, run_table, welch
from sb3_advice.experiments.report.tables import number, p_value, with_error, with_interval
from sb3_advice.experiments.sweep.store import load_results, read_json

HERE = Path(__file__).resolve().parent
THESIS = yaml.safe_load((HERE / "thesis_figures.yml").read_bytes())
RESULTS = load_results(HERE / "thesis")
RUNS = run_table(RESULTS)

CARTPOLE, ACROBOT, MOUNTAINCAR, LUNARLANDER = THESIS
HEADS = ("ensemble", "dropout", "varnet")
FIXED, RAQT = ([f"{head} {rule}" for head in HEADS] for rule in ("fixed", "RAQT"))
CONDITIONS = ["no advice", *FIXED, *RAQT]
BUDGETS = (100, 500, 2000, 8000)
THRESHOLDS, NLL_WEIGHTS = (0.3, 0.5, 0.7, 0.9, 1.2, 1.5), (0.001, 0.01, 0.1, 1)
#: With fewer seeds on a side, a claim gets no verdict.
MIN_SEEDS = 3
NOT_RUN = "not run"

Rows = Iterator[list[str]]


def pick(table: pd.DataFrame, env: str, condition: str, sweep: str = "thesis", **point: float) -> pd.DataFrame:
    rows = table[(table["sweep"] == sweep) & (table["env"] == env) & (table["condition"] == condition)]
    for axis, value in point.items():
        rows = rows[rows[f"grid.{axis}"] == value] if f"grid.{axis}" in rows else rows[:0]
    return rows


def at_episode(env: str, condition: str, episode: int) -> pd.DataFrame:
    return pick(RESULTS[RESULTS["checkpoint"] == episode], env, condition)


def ours(values: pd.Series) -> str:
    return with_error(values.mean(), values.sem()) if len(values) else NOT_RUN


def beside(values: pd.Series, printed: list[int]) -> str:
    return f"{ours(values)} *({printed[0]:,} ± {printed[1]:,})*"


def coverage() -> Rows:
    yield ["Part", "Seeds planned", "Runs finished"]
    for env in THESIS:
        seeds = 15 if env == CARTPOLE else 5
        for name, conditions in (("no advice and varnet", CONDITIONS[::3]), ("ensemble and dropout", [*FIXED[:2], *RAQT[:2]])):
            done = sum(len(pick(RUNS, env, condition)) for condition in conditions)
            yield [f"{env}: {name}", str(seeds), f"{done} of {seeds * len(conditions)}"]
    done = sum(len(pick(RUNS, CARTPOLE, condition, "thesis_pareto")) for condition in FIXED)
    yield [f"{CARTPOLE}: budgets", "5", f"{done} of {5 * len(FIXED) * len(BUDGETS)}"]
    grid = pick(RUNS, CARTPOLE, "varnet fixed", "thesis_grid")
    yield [f"{CARTPOLE}: varnet's grid", "5", f"{(grid['seed'] < 5).sum()} of {5 * len(THRESHOLDS) * len(NLL_WEIGHTS)}"]


def teachers() -> Rows:
    yield ["Task", "Training steps", "Our teacher", "Episodes scored", "The thesis's"]
    recipes = [read_json(path)["recipe"] for path in (HERE / "thesis" / "teachers").glob("*/teacher.json")]
    steps = {recipe["env"]: recipe["hyperparams"]["n_timesteps"] for recipe in recipes if recipe["checkpoint"] == "best"}
    for env, printed in THESIS.items():
        scores = pick(RUNS, env, "varnet fixed", "teacher_scores")["teacher_return"]
        yield [env, f"{steps[env]:,}", ours(scores), str(50 * len(scores)), str(printed["teacher"])]


def areas() -> Rows:
    yield ["Task", "Condition", "Seeds", "AUC", "The thesis's", "Gain over no advice [95%]", "p", "Calls", "Steps"]
    for env in THESIS:
        control = pick(RUNS, env, "no advice")["auc"]
        for condition in CONDITIONS:
            runs, gain, spent = pick(RUNS, env, condition), ["", ""], ["", ""]
            if len(runs):
                spent = [f"{runs[name].mean():,.0f}" for name in ("calls", "steps")]
                if len(control) and condition != "no advice":
                    test = welch(runs["auc"], control)
                    gain = [with_interval(test["difference"], test["low"], test["high"]), p_value(test["p"])]
            yield [
                env,
                condition,
                str(len(runs)),
                ours(runs["auc"]),
                with_error(*THESIS[env][condition]["auc"]),
                *gain,
                *spent,
            ]


def milestones(column: str, conditions: list[str]) -> Rows:
    yield ["Task", "Condition", "Episode 30 or 150", "Episode 50 or 300", "Episode 100 or 600"]
    for env, printed in THESIS.items():
        for condition in conditions:
            pairs = zip(printed["episodes"], printed[condition][column], strict=True)
            yield [env, condition, *(beside(at_episode(env, condition, episode)[column], figure) for episode, figure in pairs)]


def calls_to_reach() -> Rows:
    yield ["Task", "Condition", "Seeds that improved", *(f"{percent}%" for percent in PERCENTS)]
    for env in THESIS:
        for condition in RAQT:
            runs = pick(RUNS, env, condition)
            pairs = zip(PERCENTS, THESIS[env][condition]["calls_to"], strict=True)
            improved = f"{runs['calls_to_100'].count()} of {len(runs)}"
            yield [env, condition, improved, *(beside(runs[f"calls_to_{percent}"], figure) for percent, figure in pairs)]


def pareto() -> Rows:
    yield ["Condition", *(f"Budget {budget:,}" for budget in BUDGETS)]
    for condition in FIXED:
        cells = [pick(RUNS, CARTPOLE, condition, "thesis_pareto", budget=budget) for budget in BUDGETS]
        yield [condition, *(f"{ours(c['auc'])}, {c['calls'].mean():,.0f} calls" if len(c) else NOT_RUN for c in cells)]


def sensitivity() -> Rows:
    yield ["`nll_weight`", *(f"Threshold {threshold}" for threshold in THRESHOLDS)]
    for weight in NLL_WEIGHTS:
        cells = [pick(RUNS, CARTPOLE, "varnet fixed", "thesis_grid", nll_weight=weight, threshold=t) for t in THRESHOLDS]
        yield [str(weight), *(ours(cell["auc"][cell["seed"] < 5]) for cell in cells)]


def judge(pairs: dict[str, tuple[pd.Series, pd.Series]], margin: float | None = None) -> list[str]:
    """Judge that in every pair the first is greater or, with a ``margin``, that the two are within it."""
    verdicts, evidence = [], []
    for name, (first, second) in pairs.items():
        if min(len(first), len(second)) < MIN_SEEDS:
            verdicts.append(NOT_RUN)
            continue
        test = welch(first, second)
        difference = test["difference"]
        low, high = (difference, difference) if math.isnan(test["p"]) else (test["low"], test["high"])
        if margin is None:
            holds, fails = low > 0, high <= 0
        else:
            holds, fails = -margin < low and high < margin, low > 0 or high < 0
        verdicts.append("holds" if holds else "fails" if fails else "inconclusive")
        evidence.append(f"{name}: {with_interval(difference, low, high)}")
    return [
        next(verdict for verdict in ("fails", NOT_RUN, "inconclusive", "holds") if verdict in verdicts),
        "; ".join(evidence),
    ]


def greater(env: str, column: str, pairs: list[tuple[str, str]], margin: float | None = None, **where: object) -> list[str]:
    samples = {f"{a} - {b}": tuple(pick(RUNS, env, name, **where)[column] for name in (a, b)) for a, b in pairs}
    return judge(samples, margin)


def exhausted(env: str, conditions: list[str], episode: int) -> list[str]:
    calls = {condition: at_episode(env, condition, episode)["calls"] for condition in conditions}
    calls = {condition: values for condition, values in calls.items() if len(values) >= MIN_SEEDS}
    fails = any(values.median() < 2000 for values in calls.values())
    evidence = "; ".join(
        f"{condition}: {(values == 2000).sum()} of {len(values)} seeds" for condition, values in calls.items()
    )
    return ["fails" if fails else "holds" if len(calls) == len(conditions) else NOT_RUN, evidence]


def scales() -> list[str]:
    medians = {head: pick(RESULTS, CARTPOLE, f"{head} fixed")["uncertainty"].median() for head in HEADS}
    if any(math.isnan(median) for median in medians.values()):
        return [NOT_RUN, ""]
    verdict = "holds" if max(medians.values()) > 10 * min(medians.values()) else "fails"
    return [verdict, "median variance: " + ", ".join(f"{head} {number(median)}" for head, median in medians.items())]


def claims() -> Rows:
    yield ["Claim", "Verdict", "Differences [95%]"]
    ensemble, dropout, varnet = FIXED
    margins = {
        env: (max(t[name]["auc"][0] for name in CONDITIONS) - t["no advice"]["auc"][0]) / 2 for env, t in THESIS.items()
    }
    for env in THESIS:
        yield [f"{env}: varnet's AUC is above no advice's", *greater(env, "auc", [(varnet, "no advice")])]
    for env in (CARTPOLE, ACROBOT):
        yield [f"{env}: varnet has the highest AUC", *greater(env, "auc", [(varnet, ensemble), (varnet, dropout)])]
    for env in (MOUNTAINCAR, LUNARLANDER):
        yield [f"{env}: varnet and the ensemble are alike", *greater(env, "auc", [(varnet, ensemble)], margins[env])]
    for env in THESIS:
        yield [f"{env}: dropout has the lowest AUC", *greater(env, "auc", [(ensemble, dropout), (varnet, dropout)])]
    for env in THESIS:
        for fixed, raqt in zip(FIXED, RAQT, strict=True):
            yield [f"{env}: {raqt} is like {fixed}", *greater(env, "auc", [(raqt, fixed)], margins[env])]
    yield [f"{ACROBOT}: every head spends its budget by episode 150", *exhausted(ACROBOT, FIXED, 150)]
    yield [f"{MOUNTAINCAR}: varnet spends its budget by episode 150", *exhausted(MOUNTAINCAR, [varnet], 150)]
    on_cartpole = {
        "dropout spends its budget by episode 30": exhausted(CARTPOLE, [dropout], 30),
        "varnet makes the fewest calls": greater(CARTPOLE, "calls", [(ensemble, varnet), (dropout, varnet)]),
        "the heads' variances differ in scale (over tenfold)": scales(),
        "RAQT saves dropout calls (33% in the thesis)": greater(CARTPOLE, "calls", [(dropout, RAQT[1])]),
        "under RAQT varnet has the highest AUC": greater(CARTPOLE, "auc", [(RAQT[2], other) for other in RAQT[:2]]),
        "under RAQT varnet makes the fewest calls": greater(CARTPOLE, "calls", [(other, RAQT[2]) for other in RAQT[:2]]),
        "varnet is best on a small budget (500)": greater(
            CARTPOLE, "auc", [(varnet, ensemble), (varnet, dropout)], sweep="thesis_pareto", budget=500
        ),
        "dropout is best on a large budget (8,000)": greater(
            CARTPOLE, "auc", [(dropout, ensemble), (dropout, varnet)], sweep="thesis_pareto", budget=8000
        ),
    }
    for claim, verdict in on_cartpole.items():
        yield [f"{CARTPOLE}: {claim}", *verdict]


TABLES = {
    "coverage": coverage,
    "teachers": teachers,
    "areas": areas,
    "returns": lambda: milestones("return", CONDITIONS[:4]),
    "calls": lambda: milestones("calls", FIXED),
    "calls_to_reach": calls_to_reach,
    "pareto": pareto,
    "sensitivity": sensitivity,
    "claims": claims,
}
