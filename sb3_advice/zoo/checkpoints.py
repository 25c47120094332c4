"""Saving a model with everything that a resume needs, in the Zoo's folder layout."""

import pickle
from pathlib import Path

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from sb3_advice.common.saving import atomic_write


def save_run(model: BaseAlgorithm, path: Path, env_name: str, with_replay_buffer: bool) -> None:
    """
    Save ``model`` and its normalisation, each file whole or not at all.

    :param path: The model's zip file, in its run folder.
    :param env_name: The name of the run's inner folder.
    :param with_replay_buffer: Whether to replace the run's one copy of the replay buffer too.
    """
    normalization = model.get_vec_normalize_env()
    if normalization is not None:
        # First, because a model is of no use without it.
        with atomic_write(path.parent / env_name / "vecnormalize.pkl") as file:
            pickle.dump(normalization, file)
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
            path = self.folder / f"rl_model_{self.num_timesteps}_steps.zip"
            save_run(self.model, path, self.env_name, self.with_replay_buffer)
        return True
