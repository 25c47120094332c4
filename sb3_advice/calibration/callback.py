"""Logging the calibration of Q-values during training."""

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import GymEnv

from sb3_advice.calibration.metrics import summarize
from sb3_advice.calibration.rollouts import collect_rollouts, is_training_env, prepare_env
from sb3_advice.common.checks import check_count


class CalibrationCallback(BaseCallback):
    """
    Logs every metric under ``calibration/``, for the head's own Gaussians over the states of greedy episodes.

    A truncated episode's return is completed by the Q-value of its last state, since that is what Q-values are trained to be.

    :param eval_env: Another instance of the environment, wrapped like the training one, or its id.
    :param eval_freq: Calls of the callback between measurements, as in ``EvalCallback``.
    :param n_eval_episodes: Episodes in each measurement.
    """

    def __init__(self, eval_env: GymEnv | str, eval_freq: int = 10_000, n_eval_episodes: int = 32) -> None:
        super().__init__()
        self.eval_env = eval_env
        self.eval_freq = check_count("eval_freq", eval_freq, 1)
        self.n_eval_episodes = check_count("n_eval_episodes", n_eval_episodes, 1)

    def _init_callback(self) -> None:
        self._env = prepare_env(self.model, self.eval_env)
        if is_training_env(self.model, self._env):
            raise ValueError("`eval_env` is the training environment, whose episodes it would cut short. Make another.")

    def _on_step(self) -> bool:
        if self.n_calls % self.eval_freq == 0:
            rollouts = collect_rollouts(self.model, self._env, self.n_eval_episodes, seed=self.num_timesteps)
            for name, value in summarize(rollouts.forecast, rollouts.returns + rollouts.tails).items():
                self.logger.record(f"calibration/{name}", value)
            self.logger.dump(self.num_timesteps)
        return True
