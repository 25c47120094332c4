import numpy as np
import pytest
import yaml
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from sb3_advice.advice.teachers import load_teacher
from sb3_advice.cli.main import build_parser, main
from sb3_advice.dqn import AdvisedDQN

CARTPOLE = ["--env", "CartPole-v1"]


def calibrate(*arguments):
    return main(["calibrate", "--episodes", "32", *map(str, arguments)])


@pytest.fixture
def checkpoint(tmp_path):
    AdvisedDQN("MlpPolicy", "CartPole-v1", seed=0, buffer_size=500).learn(120).save(tmp_path / "student")
    return tmp_path / "student.zip"


def test_it_saves_a_calibrated_copy_and_leaves_the_checkpoint_alone(checkpoint, capsys):
    before = checkpoint.read_bytes()
    assert calibrate(checkpoint, *CARTPOLE, "--env-kwargs", "max_episode_steps:5") == 0
    assert "100% were truncated" in capsys.readouterr().out
    assert checkpoint.read_bytes() == before
    copy = checkpoint.with_name("student_calibrated.zip")
    assert copy.with_suffix(".png").read_bytes().startswith(b"\x89PNG")

    original, calibrated, start = AdvisedDQN.load(checkpoint), AdvisedDQN.load(copy), np.zeros(4, np.float32)
    assert np.array_equal(original.policy.parameters_to_vector(), calibrated.policy.parameters_to_vector())
    assert (calibrated.num_timesteps, calibrated.buffer_size, calibrated.n_envs) == (120, 500, 1)
    assert calibrated.predict_return(start, episode_start=True).quantile(0.5) == pytest.approx(4.9, abs=0.2)
    assert load_teacher(copy, make_vec_env("CartPole-v1")).predict(start)[0] == original.predict(start, deterministic=True)[0]

    assert calibrate(checkpoint, *CARTPOLE, "--out", checkpoint) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert checkpoint.read_bytes() == before


def test_a_zoo_run_brings_its_own_environment(tmp_path, capsys):
    normalized = VecNormalize(VecFrameStack(make_vec_env("CartPole-v1"), 2))
    AdvisedDQN("MlpPolicy", normalized, seed=0, buffer_size=500).learn(50).save(tmp_path / "CartPole-v1")
    settings = tmp_path / "CartPole-v1"
    settings.mkdir()
    normalized.save(settings / "vecnormalize.pkl")
    stack = {"stable_baselines3.common.vec_env.VecFrameStack": {"n_stack": 2}}
    (settings / "config.yml").write_text(yaml.dump({"normalize": True, "vec_env_wrapper": stack}))
    (settings / "args.yml").write_text(yaml.dump({"env": "CartPole-v1", "env_kwargs": {"max_episode_steps": 5}}))
    assert calibrate(tmp_path) == 0
    assert "100% were truncated" in capsys.readouterr().out
    scale = AdvisedDQN.load(tmp_path / "CartPole-v1_calibrated").recalibrator.scale
    assert scale == pytest.approx(np.sqrt(normalized.ret_rms.var))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--env"),
        (["--env", "CartPool-v1"], "CartPool"),
        (["--env", "MountainCar-v0"], "spaces do not match"),
        ([*CARTPOLE, "--env-kwargs", "colour:red"], "colour"),
        ([*CARTPOLE, "--episodes", "3"], "at least 10"),
        ([*CARTPOLE, "--vec-normalize", __file__], "not a saved VecNormalize"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(checkpoint, arguments, cause, capsys):
    assert calibrate(checkpoint, *arguments) == 2
    assert cause in capsys.readouterr().err
    assert list(checkpoint.parent.iterdir()) == [checkpoint]


def test_a_zoo_run_imports_the_packages_that_it_was_trained_with(checkpoint, monkeypatch, capsys):
    run = checkpoint.parent
    (run / "short_pole.py").write_text(
        "import gymnasium as gym\ngym.register('ShortPole-v0', gym.spec('CartPole-v1').entry_point, max_episode_steps=5)"
    )
    monkeypatch.syspath_prepend(run)
    settings = run / "ShortPole-v0"
    settings.mkdir()
    (settings / "args.yml").write_text(yaml.dump({"env": "ShortPole-v0", "gym_packages": ["short_pole"]}))
    assert calibrate(checkpoint) == 2
    assert "config.yml" in capsys.readouterr().err
    (settings / "config.yml").write_text(yaml.dump({"policy": "MlpPolicy"}))
    assert calibrate(checkpoint) == 0
    assert "100% were truncated" in capsys.readouterr().out


def test_env_kwargs_keep_their_types():
    settings = ["a:1e-3", "b:None", "c:false", "d:red", "e:'4'", "f:4x4"]
    args = build_parser("calibrate").parse_args(["calibrate", "student", "--env-kwargs", *settings])
    assert dict(args.env_kwargs) == {"a": 0.001, "b": None, "c": False, "d": "red", "e": "4", "f": "4x4"}


def test_statistics_beside_a_checkpoint_are_not_passed_over(checkpoint, capsys):
    VecNormalize(make_vec_env("CartPole-v1")).save(checkpoint.with_name("vec_normalize.pkl"))
    assert calibrate(checkpoint, *CARTPOLE) == 2
    assert "--vec-normalize" in capsys.readouterr().err
