import numpy as np
import pytest
from stable_baselines3.common.utils import set_random_seed

from sb3_advice.experiments.calibration.comparison import before_and_after, score
from sb3_advice.experiments.calibration.regression import HeadRegressor, noisy_line
from sb3_advice.uncertainty import make_head


@pytest.mark.parametrize("head", ["varnet", "dropout", "ensemble"])
def test_only_the_variance_network_is_calibrated_until_all_are_recalibrated(head):
    set_random_seed(0)
    rng = np.random.default_rng(0)
    training, held_out, fresh = (noisy_line(2000, rng) for _ in range(3))
    regressor = HeadRegressor(make_head(head), *training, 600, rng)
    scores = score(before_and_after(regressor.predict(held_out[0]), held_out[1], regressor.predict(fresh[0])), fresh[1])
    assert scores.calibration_error["recalibrated"] < 0.1
    if head == "varnet":
        assert scores.calibration_error["raw"] < 0.3
        assert scores.crps["recalibrated"] < 0.95 * scores.crps["constant std"]
    else:
        assert scores.calibration_error["raw"] > 2
