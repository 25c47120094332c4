"""The hooks that a person needs are open to any teacher."""

from pathlib import Path

import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv

from sb3_advice import AdviceCallback
from sb3_advice.advice.teachers import EndAdvice, Teacher
from tests.helpers import Recorder, small_student


class Eager(Teacher):
    """Takes over everywhere, and has had enough after some answers."""

    def __init__(self, patience=1000, save_path=None):
        self.patience, self.save_path = patience, save_path
        self.n_answers = self.n_stops = 0

    def choose(self, wanted):
        return list(range(len(self.observations)))

    def answer(self, question):
        if self.n_answers == self.patience:
            self.n_answers = 0
            raise EndAdvice
        self.n_answers += 1
        return 2

    def stop(self):
        self.n_stops += 1


def never_asking(teacher, **settings):
    return AdviceCallback(teacher, rule="random", rule_kwargs={"probability": 0}, reuse=False, **settings)


def test_taking_over_stays_within_the_budget():
    teacher = Eager()
    model = small_student(DummyVecEnv([Recorder] * 3)).learn(30, never_asking(teacher, budget=7))
    assert (model.advice.spent, teacher.n_answers, teacher.n_stops) == (7, 7, 1)


def test_an_answer_is_executed_even_if_advice_ends_in_the_same_step():
    env = DummyVecEnv([Recorder] * 8)
    model = small_student(env).learn(8, never_asking(Eager(patience=7)))
    assert [inner.executed[0] for inner in env.envs[:7]] == [2] * 7
    assert (model.advice.spent, model.advice.declined, model.advice.left) == (7, 0, 0)


def test_advice_ends_for_one_student_and_one_callback():
    callback = never_asking(Eager(patience=3))
    first = small_student(Recorder()).learn(8, callback).learn(8, callback)
    assert (first.advice.spent, first.advice.left, first.budget) == (3, 0, 3)
    assert first.learn(8, never_asking(Eager(), budget=5)).advice.spent == 5
    callback.teacher.patience = 6
    assert small_student(Recorder()).learn(8, callback).advice.spent == 6


def test_a_choice_of_no_environment_is_refused():
    teacher = Eager()
    teacher.choose = lambda wanted: [1]
    with pytest.raises(ValueError, match="environments from 0 to 0"):
        small_student(Recorder()).learn(4, never_asking(teacher))
    assert teacher.n_stops == 1


def test_a_student_keeps_to_one_file_and_never_writes_over_another():
    Path("answers.npz").write_text("an earlier run's")
    model = small_student(Recorder())
    for _ in range(2):
        model.learn(4, never_asking(Eager(save_path="answers")))
    assert model.advice.path.name == "answers_2.npz" and len(np.load("answers_2.npz")["actions"]) == 8

    heir = small_student(Recorder(), teacher=Eager(save_path="answers_2.npz"), advice_file="answers_2.npz", budget=1).learn(4)
    assert [len(np.load(path)["actions"]) for path in ("answers_2.npz", heir.advice.path)] == [8, 9]
    assert Path("answers.npz").read_text() == "an earlier run's"
