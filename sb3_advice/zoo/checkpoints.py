"""Saving a model with everything that a resume needs, in the Zoo's folder layout."""

import pickle
from pathlib import Path

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from sb3_advice.common.saving import atomic_write


def _save_normalization(model: BaseAlgorithm, path: Path) -> None:
    if (normalization := model.get_vec_normalize_env()) is not None:
        with atomic_write(path) as file:
            pickle.dump(normalization, file)


def save_run(model: BaseAlgorithm, path: Path, env_name: str, with_replay_buffer: bool) -> None:
    """
    Save ``model`` and its normalisation, each file whole or not at all.

    :param path: The model's zip file, in its run folder.
    :param env_name: The name of the run's inner folder.
    :param with_replay_buffer: Whether to replace the run's one copy of the replay buffer too.
    """
    # First, because a model is of no use without it.
    _save_normalization(model, path.parent / env_name / "vecnormalize.pkl")
    with atomic_write(path) as file:
        model.save(file)
    if with_replay_buffer and hasattr(model, "save_replay_buffer"):
        with atomic_write(path.parent / "replay_buffer.pkl") as file:
            model.save_replay_buffer(file)


class RunCheckpointCallback(BaseCallback):
    """
    Checkpoints that can be resumed. The Zoo's own leave out the normalisation and the replay buffer.

    :param save_freq: Vectorised steps between checkpoints.
    :param folder: The run folder.
    :param env_name: The name of the run's inner folder.
    :param with_replay_buffer: Whether to save the replay buffer too.
    """

    def __init__(self, save_freq: int, folder: Path, env_name: str, with_replay_buffer: bool) -> None:
        super().__init__()
        self.save_freq = save_freq
        self.folder = folder
        self.env_name = env_name
        self.with_replay_buffer = with_replay_buffer

    def _on_step(self) -> bool:
        if self.n_calls % self.save_freq == 0:
            # The run's one copy moves on. As a teacher, a checkpoint finds the statistics of its own time by this name.
            _save_normalization(self.model, self.folder / f"rl_model_vecnormalize_{self.num_timesteps}_steps.pkl")
            path = self.folder / f"rl_model_{self.num_timesteps}_steps.zip"
            save_run(self.model, path, self.env_name, self.with_replay_buffer)
        return True
