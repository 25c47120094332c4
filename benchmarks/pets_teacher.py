"""
A student learns Pendulum from 200 answers of a trained planner. Its control is the SAC of `benchmarks/pets.py`.

    python benchmarks/pets_teacher.py    about four CPU minutes
"""

from functools import cache, partial
from typing import Any

import numpy as np
import torch as th
from pets import SEEDS, cached, episode_returns, final_returns, from_preset, interval, load
from pets_speed import seconds
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_advice import PETS, AdvisedSAC

ENV = "Pendulum-v1"


@cache
def planner() -> PETS:
    model, n_timesteps = from_preset(ENV, seed=0)
    return model.learn(n_timesteps)


def shared_starts(model: Any) -> float:
    """:return: The mean return from ten starts, the same for every model."""
    return round(float(evaluate_policy(model, make_vec_env(ENV, seed=1000))[0]), 2)


def run_student(seed: int) -> dict[str, Any]:
    teacher = planner()
    model = AdvisedSAC("MlpPolicy", ENV, learning_rate=1e-3, teacher=teacher, budget=200, seed=seed, device="cpu").learn(3000)
    result = {"returns": episode_returns(model), "greedy": round(float(evaluate_policy(model, model.env)[0]), 2)}
    observation = model.env.reset()
    _, plan = teacher.predict(observation)
    return result | {
        "shared_starts": shared_starts(model),
        "calls": model.advice.spent,
        "imitating": bool(model.policy.following),
        "student_seconds": seconds(partial(model.predict, observation, deterministic=True), 500),
        "planner_seconds": seconds(partial(teacher.predict, observation, plan), 20),
        "answer_seconds": seconds(partial(teacher.predict, observation), 10),
    }


if __name__ == "__main__":
    th.set_num_threads(1)
    print("planner", cached(f"{ENV}-planner", lambda: {"shared_starts": shared_starts(planner())}))
    for seed in SEEDS:
        cached(f"{ENV}-student-{seed}", partial(run_student, seed))
    students, controls = load(ENV, "student"), load(ENV, "SAC")
    for name, runs in (("student", students), ("SAC", controls)):
        if runs:
            print(name, "last five episodes", interval(final_returns(runs)), "greedy", interval(runs["greedy"]))
    print("student, shared starts", interval(students["shared_starts"]), "calls", students["calls"], students["imitating"])
    for name in ("planner_seconds", "answer_seconds"):
        print(f"{name} over the student's: {np.median(students[name] / students['student_seconds']):.0f}")
