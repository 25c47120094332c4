import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecExtractDictObs, VecFrameStack

from sb3_advice.advice.teachers import Question, Teacher, load_teacher, make_teacher
from tests.teachers.helpers import DICT, IMAGE, VECTOR, ask, make_env, play


@pytest.mark.parametrize(
    "space, wrappers",
    [
        (VECTOR, ""),
        (VECTOR, "stack2 stack4"),
        (IMAGE, "stack4 transpose"),
        (IMAGE, "transpose stack4"),
        (DICT, "stack2 transpose"),
    ],
)
def test_a_function_sees_the_environments_own_observation(space, wrappers):
    env = make_env(space, wrappers)
    teacher = make_teacher(lambda observation: observation, env)
    for step, (raw, _) in zip(play(env), play(make_env(space)), strict=True):
        teacher.observe(*step)
        expected = {key: part[1] for key, part in raw.items()} if space is DICT else raw[1]
        np.testing.assert_equal(teacher.answer(Question(1, 0, 1)), expected)


def test_what_another_wrapper_makes_counts_as_the_environments_own():
    env = VecFrameStack(VecExtractDictObs(make_env(DICT), "vector"), 2)
    teacher = make_teacher(lambda observation: observation, env)
    teacher.observe(*next(play(env)))
    np.testing.assert_array_equal(ask(teacher), next(play(make_env(DICT)))[0]["vector"])


def test_a_function_may_decline():
    env = make_env()
    teacher = make_teacher(lambda observation: None, env)
    teacher.observe(*next(play(env)))
    assert teacher.answer(Question(0, 0, 1)) is None
    with pytest.raises(ValueError, match="declined"):
        teacher.predict(VECTOR.low)


class Scribbler(Teacher):
    def observe(self, observations, episode_starts):
        observations.fill(0)
        episode_starts.fill(False)

    def answer(self, question):
        question.proposal.fill(0)


@pytest.mark.parametrize("scribbler", [Scribbler(), lambda observation: observation.fill(0)])
def test_a_teacher_cannot_alter_the_students_arrays(scribbler):
    teacher = make_teacher(scribbler, make_env())
    observations, starts, proposal = np.ones((2, 3)), np.ones(2, dtype=bool), np.ones(2)
    teacher.observe(observations, starts)
    teacher.answer(Question(0, proposal, 1))
    assert observations.all() and starts.all() and proposal.all()


@pytest.mark.parametrize(
    "env_id, floor", [("CartPole-v1", 499), ("Acrobot-v1", -90), ("MountainCar-v0", -110), ("LunarLander-v3", 240)]
)
def test_scripts_solve_their_tasks(env_id, floor):
    if env_id.startswith("Lunar"):
        pytest.importorskip("Box2D")
    env = VecFrameStack(make_vec_env(env_id, 2, seed=0), 2)
    teacher = make_teacher("scripted", env)
    assert teacher.function is make_teacher(env_id[:-3].lower(), env).function
    assert evaluate_policy(teacher, env, n_eval_episodes=8)[0] > floor


def test_a_script_predicts_for_one_observation():
    action, state = load_teacher("scripted", gym.make("CartPole-v1")).predict(np.array([0, 0, 0.1, 0]))
    assert (action.shape, action, state) == ((), 1, None)


@pytest.mark.parametrize(
    "teacher, env_id, message",
    [
        ("cartpol", "CartPole-v1", "Did you mean 'cartpole'"),
        ("", "CartPole-v1", "Unknown teacher"),
        ("acrobot", "CartPole-v1", r"shape \(6,\)"),
        ("mountaincar", "MountainCarContinuous-v0", r"Discrete\(3\)"),
        ("scripted", "FrozenLake-v1", "no scripted teacher for FrozenLake-v1"),
        (3, "CartPole-v1", "not 3"),
        (DQN, "CartPole-v1", "not <class"),
    ],
)
def test_bad_teachers_are_refused(teacher, env_id, message):
    with pytest.raises(ValueError, match=message):
        make_teacher(teacher, make_vec_env(env_id))


def test_scripted_needs_an_id():
    with pytest.raises(ValueError, match="without an id"):
        make_teacher("scripted", make_env())
