"""
AdvisedDQN's speed and peak memory, as ratios to SB3's and SBX's DQN with the same settings and the same updates.

Each learner has a process of its own, pinned to one core. They take turns, so that a slow spell hits all alike.
SBX is left out where it is not installed (`pip install ".[benchmark]"`). Linux only.
"""

import argparse
import importlib.util
import math
import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

# One core for everything, set before any library sizes its thread pool.
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", JAX_PLATFORMS="cpu")

import gymnasium as gym
import numpy as np
import torch as th
import yaml
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import FakeImageEnv
from stable_baselines3.common.vec_env import VecNormalize

COMMON = {
    "learning_rate": 3e-4,
    "batch_size": 64,
    "buffer_size": 100_000,
    "learning_starts": 10_000,
    "train_freq": 1,
    "gradient_steps": 1,
    "target_update_interval": 250,
    "exploration_initial_eps": 0.05,
    "exploration_final_eps": 0.05,
    "seed": 0,
}
#: Products of each layer in one update: the target, the forward pass, and two in the backward pass.
PRODUCTS = {"varnet": 4, "dropout": 7, "ensemble": 16}


class Case(NamedTuple):
    """:param steps: In one timed turn."""

    net_arch: list[int]
    steps: int
    heads: tuple[str, ...] = ("varnet",)
    env: str = "CartPole-v1"
    n_envs: int = 1
    settings: dict[str, Any] | None = None
    activation_fn: type[th.nn.Module] = th.nn.ReLU
    normalize: bool = False
    with_sbx: bool = True


CASES = {
    "64 x 64": Case([64, 64], 600, tuple(PRODUCTS)),
    "256 x 256": Case([256, 256], 400, tuple(PRODUCTS)),
    "32, Acrobot": Case([32], 400, env="Acrobot-v1"),
    "128 x 128 x 128, MountainCar": Case([128, 128, 128], 300, env="MountainCar-v0"),
    "512 x 384, batch 256": Case([512, 384], 60, settings={"batch_size": 256}),
    "256 x 256, the Zoo's 256/128": Case(
        [256, 256], 768, settings={"train_freq": 256, "gradient_steps": 128, "target_update_interval": 10}
    ),
    "64 x 64, 8 environments": Case([64, 64], 2400, n_envs=8),
    "256 x 256, 8 environments": Case([256, 256], 1600, n_envs=8),
    "256 x 256, VecNormalize": Case([256, 256], 250, normalize=True, with_sbx=False),
    "64 x 64, 5-step returns": Case([64, 64], 400, settings={"n_steps": 5}, with_sbx=False),
    "64 x 64, Tanh": Case([64, 64], 300, activation_fn=th.nn.Tanh, with_sbx=False),
    "64 x 64, ELU (autograd)": Case([64, 64], 300, activation_fn=th.nn.ELU, with_sbx=False),
    "CNN, 84 x 84": Case(
        [], 40, env="pixels", settings={"batch_size": 32, "train_freq": 4, "buffer_size": 10_000}, with_sbx=False
    ),
}

_model: Any = None


def make_model(learner: str, case: Case, device: str) -> Any:
    pixels = case.env == "pixels"
    env = make_vec_env((lambda: FakeImageEnv(channel_first=True)) if pixels else case.env, case.n_envs, seed=0)
    env = VecNormalize(env) if case.normalize else env
    settings = {**COMMON, **(case.settings or {}), "policy_kwargs": {"net_arch": case.net_arch}}
    if learner == "SBX":
        import sbx

        return sbx.DQN("MlpPolicy", env, **settings)
    settings["policy_kwargs"]["activation_fn"] = case.activation_fn
    settings.setdefault("n_steps", 1)
    settings.update(policy="CnnPolicy" if pixels else "MlpPolicy", env=env, device=device)
    if learner == "SB3":
        return DQN(**settings)
    from sb3_advice import AdvisedDQN

    teacher = (lambda observation: 0) if pixels else "scripted"
    return AdvisedDQN(uncertainty=learner, teacher=teacher, budget=10**6, rule="raqt", reuse=False, **settings)


def prepare(learner: str, case: Case, device: str) -> None:
    """Fill the buffer, and take one untimed turn, in which SBX compiles."""
    global _model
    _model = make_model(learner, case, device)
    _model.learn(_model.learning_starts + case.steps)


def take_turn(steps: int) -> tuple[float, int]:
    """:return: Seconds per step, and the updates so far. The seconds are the CPU's, unless a GPU is waited for."""
    clock = time.perf_counter if _model.device.type == "cuda" else time.process_time
    first_step, start = _model.num_timesteps, clock()
    _model.learn(steps, reset_num_timesteps=False)
    return (clock() - start) / (_model.num_timesteps - first_step), _model._n_updates


def peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def resident_memory() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1])


def product_rate() -> float:
    """:return: Multiply-adds per second in large float32 products."""
    matrix, times = np.ones((768, 768), dtype=np.float32), []
    for _ in range(5):
        start = time.process_time()
        matrix @ matrix
        times.append(time.process_time() - start)
    return 768**3 / min(times)


def dense_floor(case: Case, head: str) -> float:
    """:return: Seconds per step that the update's matrix products alone would take, with none of them skipped."""
    settings, env = {**COMMON, **(case.settings or {})}, gym.make(case.env)
    sizes = [gym.spaces.flatdim(env.observation_space), *case.net_arch, gym.spaces.flatdim(env.action_space)]
    per_update = PRODUCTS[head] * settings["batch_size"] * sum(map(math.prod, pairwise(sizes)))
    return per_update * settings["gradient_steps"] / (settings["train_freq"] * case.n_envs) / product_rate()


def speedup(theirs: list[float], ours: list[float]) -> str:
    ratios = [their / our for their, our in zip(theirs, ours, strict=True)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.1f} to {max(ratios):.1f})"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def updates(args: argparse.Namespace) -> None:
    """Steady training, with RAQT live throughout and no reuse."""
    context = multiprocessing.get_context("forkserver")
    # Every torch optimizer imports the second on first use.
    context.set_forkserver_preload(["stable_baselines3", "torch._dynamo"])
    print_header("Case", "Head", "Speed against SB3", "Against SBX", "Memory against SB3", "Share of floor")
    for name, case in CASES.items():
        if args.case and not any(part in name for part in args.case):
            continue
        learners = ["SB3", *(["SBX"] if case.with_sbx and importlib.util.find_spec("sbx") else []), *case.heads]
        with ExitStack() as stack:
            workers = {learner: stack.enter_context(ProcessPoolExecutor(1, context)) for learner in learners}
            for learner, worker in workers.items():
                worker.submit(prepare, learner, case, args.device).result()
            times: dict[str, list[float]] = {learner: [] for learner in learners}
            for _ in range(args.turns):
                turns = {learner: worker.submit(take_turn, case.steps).result() for learner, worker in workers.items()}
                assert len({n_updates for _, n_updates in turns.values()}) == 1, turns
                for learner, (seconds, _) in turns.items():
                    times[learner].append(seconds)
            memory = {learner: worker.submit(peak_memory).result() for learner, worker in workers.items()}
        for head in case.heads:
            against_sbx = speedup(times["SBX"], times[head]) if "SBX" in times else ""
            share = "" if case.env == "pixels" else f"{dense_floor(case, head) / statistics.median(times[head]):.0%}"
            print_row(
                name, head, speedup(times["SB3"], times[head]), against_sbx, f"{memory[head] / memory['SB3']:.2f}", share
            )


def run_process(*command: str) -> tuple[float, int]:
    """:return: The CPU seconds and the peak memory of a fresh Python with these arguments."""
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss


def whole_runs(args: argparse.Namespace) -> None:
    """From a fresh Python to a trained model, with every default on, reuse included. SB3 gets our defaults."""
    from sb3_advice import AdvisedDQN

    defaults = AdvisedDQN("MlpPolicy", "CartPole-v1")
    names = (
        "learning_rate",
        "buffer_size",
        "batch_size",
        "gamma",
        "n_steps",
        "target_update_interval",
        "exploration_fraction",
    )
    settings = {**{name: getattr(defaults, name) for name in names}, "train_freq": defaults.train_freq.frequency}
    print_header(f"{args.steps:,} steps, start-up included", "Speed against SB3", "Memory against SB3")
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "config.yml")
        config.write_text(yaml.safe_dump({"CartPole-v1": {"policy": "MlpPolicy", "n_timesteps": args.steps, **settings}}))
        flags = ["--env", "CartPole-v1", "--seed", "0", "-c", str(config), "-f", folder, "--verbose", "0"]
        call = f"('MlpPolicy', 'CartPole-v1', seed=0, **{settings}, %s).learn({args.steps})"
        our_command = str(Path(sys.executable).with_name("sb3-advice"))
        commands = {
            "Python": (
                ["-c", "from stable_baselines3 import DQN; DQN" + call % ""],
                ["-c", "from sb3_advice import AdvisedDQN; AdvisedDQN" + call % "teacher='scripted'"],
            ),
            "Command line": (
                ["-m", "rl_zoo3.train", "--algo", "dqn", *flags],
                [our_command, "train", "--algo", "advised_dqn", *flags, "-params", "teacher:scripted"],
            ),
        }
        for name, pair in commands.items():
            (their_time, their_memory), (our_time, our_memory) = (run_process(*command) for command in pair)
            print_row(name, f"{their_time / our_time:.2f}", f"{our_memory / their_memory:.2f}")


def scaling(args: argparse.Namespace) -> None:
    """The cost of a step when one size is ten times as large. The buffer is full, and the budget gets spent."""
    from sb3_advice import AdvisedDQN

    def seconds_per_step(steps: int = 3000, buffer_size: int = 10_000, budget: int = 100) -> float:
        model = AdvisedDQN("MlpPolicy", "CartPole-v1", buffer_size=buffer_size, learning_starts=buffer_size, seed=0)
        model.learn(buffer_size)
        model.teacher, model.budget, model.rule, model.reuse = "scripted", budget, "random", False
        model.rule_kwargs = {"probability": 0.4}
        start = time.process_time()
        model.learn(steps, reset_num_timesteps=False)
        return (time.process_time() - start) / steps

    print_header("Ten times the", "Cost per step")
    for name, size in {"steps": 30_000, "buffer_size": 100_000, "budget": 1000}.items():
        before, large, after = seconds_per_step(), seconds_per_step(**{name: size}), seconds_per_step()
        print_row(name, f"{2 * large / (before + after):.2f}")


def students(args: argparse.Namespace) -> None:
    """The students that inherit their parent's ``train``, with its defaults, RAQT live throughout and no reuse."""
    from sb3_contrib import QRDQN
    from stable_baselines3 import SAC

    from sb3_advice import AdvisedQRDQN, AdvisedSAC

    zoo = {"train_freq": 256, "gradient_steps": 128, "policy_kwargs": {"net_arch": [256, 256], "n_quantiles": 10}}
    cases = {
        "QR-DQN": (QRDQN, AdvisedQRDQN, "CartPole-v1", 400, {}),
        "QR-DQN, the Zoo's CartPole": (QRDQN, AdvisedQRDQN, "CartPole-v1", 512, zoo),
        "QR-DQN, 10 quantiles": (QRDQN, AdvisedQRDQN, "CartPole-v1", 1000, {"policy_kwargs": {"n_quantiles": 10}}),
        "SAC": (SAC, AdvisedSAC, "Pendulum-v1", 60, {}),
        "SAC, 64 x 64": (SAC, AdvisedSAC, "Pendulum-v1", 100, {"policy_kwargs": {"net_arch": [64, 64]}}),
    }
    advice = {"teacher": "scripted", "budget": 10**6, "rule": "raqt", "reuse": False}

    def seconds(model: Any, steps: int) -> float:
        start = time.process_time()
        model.learn(steps, reset_num_timesteps=False)
        return time.process_time() - start

    print_header("Student", "Speed against its parent")
    for name, (parent, student, env, steps, settings) in cases.items():
        models = parent("MlpPolicy", env, seed=0, **settings), student("MlpPolicy", env, seed=0, **settings, **advice)
        for model in models:
            model.learn(120)
        print_row(name, speedup(*zip(*([seconds(model, steps) for model in models] for _ in range(args.turns)), strict=True)))


def memory(args: argparse.Namespace) -> None:
    """Memory as a run with every default on, and a full buffer, goes on to ten times its length."""
    from sb3_advice import AdvisedDQN

    with tempfile.TemporaryDirectory() as folder:
        model = AdvisedDQN("MlpPolicy", "CartPole-v1", teacher="scripted", buffer_size=args.steps, tensorboard_log=folder)
        model.learn(args.steps)
        first = resident_memory()
        model.learn(9 * args.steps, reset_num_timesteps=False)
    print_header("Steps", f"Resident memory, against that at {args.steps:,}")
    print_row(f"{10 * args.steps:,}", f"{resident_memory() / first:.3f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (updates, whole_runs, scaling, students, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--case", nargs="+", help="only the cases whose name holds one of these")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--steps", type=int, default=20_000, help="of a whole run")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    for part in arguments.part:
        parts[part](arguments)
