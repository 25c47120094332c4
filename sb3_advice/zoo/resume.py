"""What may change when a run is resumed, and what must not."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.utils import LinearSchedule

from sb3_advice.advice.teachers.model import NORMALIZED

#: The saved networks, or the saved class of the replay buffer, depend on these.
_BUILT_IN = ("policy", "policy_kwargs", "uncertainty", "n_members", "normalize", "frame_stack", "n_steps")
#: A loaded replay buffer keeps the values that it was made with.
_IN_REPLAY_BUFFER = ("buffer_size", "n_envs", "optimize_memory_usage", "replay_buffer_class", "replay_buffer_kwargs")


def check_changes(names: Collection[str], has_replay_buffer: bool) -> None:
    """Refuse a change that a resumed run would ignore, or fail on later."""
    for name in names:
        if name in _BUILT_IN:
            raise ValueError(f"`{name}` cannot change in a resumed run. Leave it out of -params, or start a new run.")
        if name in _IN_REPLAY_BUFFER and has_replay_buffer:
            raise ValueError(f"`{name}` cannot change under a saved replay buffer. Leave it out, or move replay_buffer.pkl.")


def check_statistics(model: BaseAlgorithm, path: Path) -> None:
    """Without the file, the Zoo would go on with new statistics or with none."""
    if getattr(model, NORMALIZED, False) and not path.is_file():
        raise ValueError(f"The agent was trained under VecNormalize, but its statistics are not in {path}.")


def pass_on_gamma(model: Any) -> None:
    """An n-step buffer discounts by a gamma of its own: the one that it was saved with."""
    if isinstance(getattr(model, "replay_buffer", None), NStepReplayBuffer):
        model.replay_buffer.gamma = model.replay_buffer_kwargs["gamma"] = model.gamma


def keep_exploration_schedule(model: BaseAlgorithm, n_more_timesteps: int) -> None:
    """Stock DQN and QR-DQN lay epsilon's decay over the new total of steps, which makes it jump back up. Undo that."""
    schedule = getattr(model, "exploration_schedule", None)
    if isinstance(schedule, LinearSchedule) and model._total_timesteps > 0:
        schedule.end_fraction *= model._total_timesteps / (model.num_timesteps + n_more_timesteps)
        # The next `load` builds the schedule from this.
        model.exploration_fraction = schedule.end_fraction  # type: ignore[attr-defined]
