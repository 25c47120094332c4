"""A script answers through a real window on a virtual display."""

import shutil

import numpy as np
import pygame
import pytest

from sb3_advice import AdviceCallback
from sb3_advice.advice.teachers import HumanTeacher
from sb3_advice.advice.teachers.human.window import CAPTION, STAGE
from tests.helpers import Recorder, small_student
from tests.human.drivers import together, virtual_desktop, wait_for
from tests.human.envs import Writer

pytestmark = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="Needs Xvfb and xdotool: apt-get install xvfb xdotool"
)
POLE = (202, 152, 101)


@pytest.fixture
def desktop(monkeypatch):
    with virtual_desktop() as desktop:
        monkeypatch.setenv("DISPLAY", desktop.display)
        monkeypatch.setenv("SDL_VIDEODRIVER", "x11")
        # An earlier test may have started SDL without a display, and a later one must not find it on this one.
        pygame.display.quit()
        yield desktop
        pygame.display.quit()


def question(desktop, calls_left, status="Your move"):
    return wait_for(lambda: desktop.find(f" {calls_left} calls left. {status}"))


def test_a_person_answers_takes_over_and_ends_advice(desktop):
    model = small_student(teacher="human", budget=10, rule="early", reuse=False)
    assert not desktop.find(CAPTION)

    def person():
        window = question(desktop, 10)
        stage = np.array(desktop.photograph(window).crop((*STAGE.topleft, *STAGE.bottomright)), dtype=int)
        desktop.press(window, "Right")
        desktop.press(question(desktop, 9), "0")
        desktop.press(question(desktop, 8), "t")
        for calls_left, key in [(8, "Left"), (7, "1"), (6, "Return"), (5, "space")]:
            desktop.press(question(desktop, calls_left, "You have taken over"), key)
        desktop.press(question(desktop, 5), "q")
        assert (abs(stage - POLE).max(axis=2) < 5).sum() > 500

    together(lambda: model.learn(60), person)
    assert np.load(model.advice.path)["actions"].tolist()[:4] == [1, 0, 0, 1]
    assert model.replay_buffer.actions[[0, 11, 22, 23], 0, 0].tolist() == [1, 0, 0, 1]
    assert (model.advice.spent, model.advice.declined, model.advice.left, model.num_timesteps) == (5, 1, 0, 60)
    wait_for(lambda: not desktop.find(CAPTION))


@pytest.mark.parametrize("env", [Recorder, Writer], ids=["no frames", "text"])
def test_time_outs_decline_and_the_window_closes_with_learn(desktop, env):
    model = small_student(env()).learn(40, AdviceCallback(HumanTeacher(timeout=0.05, lead_up=0), rule="early"))
    assert (model.advice.spent, model.advice.declined, model.advice.path) == (0, 2, None)
    wait_for(lambda: not desktop.find(CAPTION))


def test_closing_the_window_ends_advice_and_ctrl_c_the_run(desktop):
    model = small_student(teacher="human", rule="early")
    # What a window manager sends for the close button.
    together(lambda: model.learn(20), lambda: question(desktop, 200) and pygame.event.post(pygame.event.Event(pygame.QUIT)))
    assert (model.num_timesteps, model.advice.left) == (20, 0)

    model = small_student(teacher="human", budget=7, rule="early")
    with pytest.raises(KeyboardInterrupt):
        together(lambda: model.learn(20), lambda: desktop.press(question(desktop, 7), "ctrl+c"))
    wait_for(lambda: not desktop.find(CAPTION))
