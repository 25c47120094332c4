import re
import shlex
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import yaml

from sb3_advice import PETS, load_teacher
from sb3_advice.cli.main import main
from sb3_advice.zoo.registry import CONFIG_DIR
from sb3_advice.zoo.settings import check_settings

SMALL = "horizon:2 population_size:10 n_iterations:1 train_freq:60 learning_starts:0 gradient_steps:3"
CONFIGS = {name: yaml.safe_load((CONFIG_DIR / name).read_text()) for name in ("pets.yml", "pets_paper.yml")}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_train_resume_enjoy_and_teach():
    train = "train --algo pets --env Pendulum-v1 -n 60 --eval-freq -1 --verbose 0 --seed 0"
    main(shlex.split(f"{train} -tb board -params {SMALL} reward_fn:pendulum"))
    main(shlex.split(f"{train} -i logs/pets/Pendulum-v1_1/Pendulum-v1.zip -params horizon:3"))
    main(shlex.split("enjoy --algo pets --env Pendulum-v1 --no-render -n 5"))
    first, second = (PETS.load(f"logs/pets/Pendulum-v1_{run}/Pendulum-v1.zip") for run in (1, 2))
    assert (second.num_timesteps, second.replay_buffer.size(), second.policy.horizon) == (120, 120, 3)
    kept = second.replay_buffer.transitions().select(slice(60))
    np.testing.assert_equal(tuple(kept), tuple(first.replay_buffer.transitions()))
    assert list(Path("board").rglob("events.*"))
    env = gym.make("Pendulum-v1")
    observation, _ = env.reset(seed=0)
    teacher = load_teacher("logs/pets/Pendulum-v1_2", env)
    assert teacher.predict(observation)[0] == second.predict(observation, deterministic=True)[0]


def test_a_task_without_a_preset_trains():
    main(shlex.split(f"train --algo pets --env CartPole-v1 -n 60 --eval-freq -1 --verbose 0 -params {SMALL}"))
    assert PETS.load("logs/pets/CartPole-v1_1/CartPole-v1.zip").policy.dynamics.n_fits == 1


@pytest.mark.parametrize(("name", "env_id"), [(name, env_id) for name, config in CONFIGS.items() for env_id in config])
def test_every_config_fits_its_task_and_plans(name, env_id):
    settings = dict(CONFIGS[name][env_id])
    check_settings(settings, PETS)
    env = gym.make("CartPole-v1" if env_id == "default" else env_id, **settings.pop("env_kwargs", {}))
    del settings["n_timesteps"]
    small = {
        "train_freq": 3,
        "learning_starts": 0,
        "gradient_steps": 1,
        "population_size": 10,
        "horizon": 1,
        "n_iterations": 1,
    }
    model = PETS(env=env, **settings | small).learn(3)
    assert env.action_space.contains(model.predict(env.reset()[0])[0])


def test_the_manuals_examples_run(monkeypatch):
    learn = PETS.learn

    def learn_briefly(model, total_timesteps):
        model.gradient_steps, model.policy.horizon = 2, 2
        return learn(model, 200)

    monkeypatch.setattr(PETS, "learn", learn_briefly)
    page = (Path(__file__).parents[2] / "docs" / "pets.md").read_text(encoding="utf-8")
    examples, names = re.findall(r"```python\n(.*?)```", page, re.DOTALL), {}
    for example in examples:
        exec(example, names)
    assert names["student"].advice.spent > 0
