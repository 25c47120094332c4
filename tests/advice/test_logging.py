import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.helpers import Recorder, small_student


def test_tensorboard_shows_the_advice_and_goes_on_after_the_budget(tmp_path):
    advice = {"teacher": lambda observation: 1, "budget": 25, "rule": "fixed", "threshold": 0.001, "reuse": False}
    model = small_student(Recorder(), tensorboard_log=str(tmp_path), learning_starts=9, **advice).learn(60, log_interval=2)
    events = EventAccumulator(str(tmp_path / "AdvisedDQN_1"), size_guidance={"histograms": 0}).Reload()

    def values(tag):
        return [event.value for event in events.Scalars(tag)]

    assert values("advice/spent") == [10, 25, 25]
    assert values("advice/left") == [15, 0, 0]
    assert values("advice/ask_rate") == [0.5, 0.75, 0]
    assert values("advice/threshold") == pytest.approx([0.001] * 3)
    assert values("advice/agreement")[-1] == pytest.approx(model.advice.agreed / 25)
    assert len(set(values("uncertainty/mean"))) == len(events.Histograms("uncertainty/histogram")) == 3
