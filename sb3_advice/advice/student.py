"""What makes an off-policy algorithm a student."""

import inspect
import os
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise, VectorizedActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import MaybeCallback, RolloutReturn
from stable_baselines3.common.vec_env import VecEnv

from sb3_advice.advice.callback import AdviceCallback
from sb3_advice.advice.checks import check_action_ranges, check_env, check_finite, check_step
from sb3_advice.advice.episodes import Episode, EpisodeTracker, end_episodes
from sb3_advice.advice.ledger import Ledger
from sb3_advice.advice.policies import StudentPolicyMixin
from sb3_advice.advice.reuse.handover import HANDOVERS, check_reuse
from sb3_advice.advice.reuse.reuser import Reuser
from sb3_advice.advice.rules import RULES, Rule
from sb3_advice.advice.teachers import record_normalization
from sb3_advice.common.checkpoints import CheckpointMixin, PathOrFile
from sb3_advice.common.checks import check_count, check_name, check_number
from sb3_advice.common.observations import select, stack
from sb3_advice.common.type_aliases import Observations

SelfStudent = TypeVar("SelfStudent", bound="StudentMixin")

#: The learner's actions, the same as its replay buffer holds them, and a function that gives its uncertainty there.
Proposal = tuple[np.ndarray, np.ndarray, Callable[[], np.ndarray]]


class StudentMixin(CheckpointMixin, OffPolicyAlgorithm):
    """
    Lets an ``AdviceCallback`` act between the choice of an action and the step. List it before the algorithm.

    With a ``teacher`` or an ``advice_file``, ``learn`` builds that callback from the arguments named here.

    :ivar advice: The ledger.
    """

    policy: StudentPolicyMixin
    _last_obs: Any

    def __init__(
        self,
        policy: str | type[BasePolicy],
        *args: Any,
        teacher: Any = None,
        budget: int = 200,
        rule: str | Rule = "paced",
        threshold: float | None = None,
        rule_kwargs: dict[str, Any] | None = None,
        reuse: bool | str = True,
        advice_file: str | Path | None = None,
        **kwargs: Any,
    ) -> None:
        self.teacher = teacher
        self.budget = check_count("budget", budget)
        if isinstance(rule, str):
            check_name("rule", rule, RULES)
        self.rule: str | Rule | None = rule
        self.threshold = threshold
        self.rule_kwargs = rule_kwargs
        self.reuse = reuse
        self.advice_file = None if advice_file is None else str(advice_file)
        self.named_rule: tuple[tuple[str, dict[str, Any]], Rule] | None = None
        self.reuser: Reuser | None = None
        self._advisor: AdviceCallback | None = None
        self.trained_episodes = 0
        self._was_advised = False
        self._planned_timesteps = 0
        self._n_just_ended = 0
        super().__init__(self._with_advice(policy), *args, **kwargs)
        if hasattr(self, "policy"):
            self._check_arguments()

    def _with_advice(self, policy: str | type[BasePolicy]) -> str | type[BasePolicy]:
        """:return: For one of the parent algorithm's own policy classes, the name of its counterpart."""
        for algorithm in type(self).__mro__:
            for name, stock_class in vars(algorithm).get("policy_aliases", {}).items():
                if not issubclass(stock_class, StudentPolicyMixin) and policy is stock_class:
                    return name
        return policy

    def _setup_model(self) -> None:
        if not issubclass(self.policy_class, StudentPolicyMixin):
            base = self.policy_aliases["MlpPolicy"]
            raise ValueError(
                f"{self.policy_class.__name__} has no uncertainty: derive it from {base.__module__}.{base.__name__}."
            )
        if self.env is not None:
            check_env(self.env)
        check_action_ranges(self.action_space)
        check_reuse(self.reuse)
        # SB3 writes its choice of buffer into these, where it would outlive a `load` with another `n_steps`.
        given = self.replay_buffer_class, {**self.replay_buffer_kwargs}
        super()._setup_model()
        self.replay_buffer_class, self.replay_buffer_kwargs = given
        if isinstance(self.teacher, os.PathLike):
            self.teacher = os.fspath(self.teacher)
        if not hasattr(self, "advice"):
            if hasattr(self, "format_version"):
                # SB3 only warns of an attribute that it cannot unpickle, and a new ledger would grant a new budget.
                raise ValueError("The checkpoint's ledger is missing or cannot be read.")
            self.advice = Ledger(self.observation_space, self.action_space)

    def set_random_seed(self, seed: int | None = None) -> None:
        super().set_random_seed(seed)
        # Advice draws from a stream of its own, so that a run with no answers equals the unadvised run.
        self.advice_rng = np.random.default_rng(seed)

    def _own_callback(self) -> AdviceCallback | None:
        if self.teacher is None and self.advice_file is None:
            return None
        if self.rule is None:
            raise ValueError(
                "This model's rule was an object, which is not saved. Give `load` a `rule` as well as the teacher."
            )
        return AdviceCallback(**{name: getattr(self, name) for name in inspect.signature(AdviceCallback).parameters})

    def _check_arguments(self) -> None:
        """Fail in the constructor: the Zoo's tuner takes an error inside ``learn`` for a bad trial, and goes on."""
        check_number("gamma", self.gamma, 0, 1)
        check_count("buffer_size", self.buffer_size, 1)
        check_count("train_freq", self.train_freq.frequency, 1)  # type: ignore[union-attr]
        if callback := self._own_callback():
            callback.open_teacher(self)
        if self.teacher is not None:
            self.advice.budget = self.budget
        if self.advice_file is not None:
            self.advice.kept.load(self.advice_file)

    @property
    def has_uncertainty(self) -> bool:
        return True

    @property
    def _planned_progress_remaining(self) -> float:
        """From 1 to 0 over the run as it was first planned, so that a resumed run keeps its exploration schedule."""
        return 1 - max(self.num_timesteps, 1) / self._planned_timesteps

    @property
    def raw_observations(self) -> Any:
        """The current observations, before ``VecNormalize``."""
        return self._last_obs if self._vec_normalize_env is None else self._last_original_obs

    def predict_uncertainty(self, observation: Observations) -> np.ndarray:
        """
        :param observation: One observation or a batch, as for ``predict``.
        :return: One variance for each.
        """
        batch, vectorized = self.policy.as_batch(observation)
        uncertainty = self.policy.uncertainty(batch)
        return uncertainty if vectorized else uncertainty[0]

    def predict_uncertainty_parts(self, observation: Observations) -> dict[str, np.ndarray]:
        """:return: The ``"epistemic"``, ``"aleatoric"`` and ``"total"`` variance of an ``"ensemble_varnet"`` head."""
        batch, vectorized = self.policy.as_batch(observation)
        if not (parts := self.policy.uncertainty_parts(batch)):
            raise ValueError("Only AdvisedDQN with `uncertainty='ensemble_varnet'` tells the parts of its uncertainty apart.")
        return parts if vectorized else select(parts, 0)

    def attach_advisor(self, callback: AdviceCallback) -> None:
        """Let ``callback`` act before each step of the ``learn`` call that is starting."""
        if self._advisor not in (None, callback):
            raise ValueError("A student takes one AdviceCallback at a time.")
        for name, value in callback.settings.items():
            own = getattr(self, name)
            if (
                not self._was_advised
                and own is not None
                and own not in (value, inspect.signature(AdviceCallback).parameters[name].default)
            ):
                raise ValueError(f"The model has {name}={own!r}, but its AdviceCallback has {name}={value!r}. Give it there.")
        # The model keeps them, so that a checkpoint which is given just its teacher again goes on as it began.
        self.__dict__.update(callback.settings)
        self._advisor, self._was_advised = callback, True

    def _start_reuse(self, new_episodes: bool) -> None:
        if not self.reuse:
            self.reuser, self.policy.following = None, False
        # An imitator that came with `set_parameters` must be handed over from like any other.
        elif self._advisor is not None or self.reuser is not None or self.policy.following:
            if self.reuser is None or type(self.reuser.handover) is not HANDOVERS[self.reuse]:
                self.reuser = Reuser(HANDOVERS[self.reuse]())
            self.reuser.start(self, new_episodes)

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        reset_num_timesteps: bool = True,
        tb_log_name: str = "run",
        progress_bar: bool = False,
    ) -> tuple[int, BaseCallback]:
        assert self.env is not None, "You must set the environment before calling learn()"
        check_env(self.env)
        if self.replay_buffer is not None and self.replay_buffer.n_envs != self.n_envs:
            raise ValueError(
                f"The replay buffer is for {self.replay_buffer.n_envs} environments, and the model has {self.n_envs}. "
                "Resume with as many, or without that buffer."
            )
        if isinstance(self.action_noise, VectorizedActionNoise) and self.action_noise.n_envs != self.n_envs:
            # SB3 saves a copy for each environment, and makes new ones only from a single noise.
            self.action_noise = self.action_noise.base_noise
        resets_env = reset_num_timesteps or self._last_obs is None
        self._advisor = None
        total_timesteps, callback = super()._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        record_normalization(self)
        check_finite("observation", self.raw_observations, self.num_timesteps)
        if self._advisor is None and (own_callback := self._own_callback()):
            own_callback.init_callback(self)
        if self._advisor is None and self.advice.left > 0:
            warnings.warn(
                f"{self.advice.left} teacher calls are left, but this `learn` has no teacher: pass the AdviceCallback again.",
                stacklevel=2,
            )
        if reset_num_timesteps or self._planned_timesteps == 0:
            self._planned_timesteps = max(total_timesteps, 1)
        if resets_env:
            self.episodes = EpisodeTracker(self.n_envs)
        if isinstance(buffer := self.replay_buffer, NStepReplayBuffer):
            if self.replay_buffer_class is None:
                # The buffer keeps copies of its own, which a loaded one has from another run.
                buffer.gamma, buffer.n_steps = self.gamma, self.n_steps
            end_episodes(buffer, self.episodes.starts)
        self._start_reuse(resets_env)
        return total_timesteps, callback

    def learn(
        self: SelfStudent,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 4,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> SelfStudent:
        run_name = tb_log_name or type(self).__name__
        try:
            return super().learn(total_timesteps, callback, log_interval, run_name, reset_num_timesteps, progress_bar)
        finally:
            if self._advisor is not None:
                self._advisor.dismiss_teacher()

    def _propose(self, learning_starts: int, action_noise: ActionNoise | None, n_envs: int) -> Proposal:
        """What the learner would do by itself, exploration included."""
        with self.policy.unassisted():
            actions, buffer_actions = super()._sample_action(learning_starts, action_noise, n_envs)
        return actions, buffer_actions, lambda: self.policy.uncertainty(self._last_obs)

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        proposed, buffer_actions, uncertainty = self._propose(learning_starts, action_noise, n_envs)
        actions = proposed
        if self.reuser is not None:
            actions = self.reuser.act(self, actions)
        if self._advisor is not None:
            actions = self._advisor.advise(actions, uncertainty)
        if self.reuser is not None:
            self.reuser.fit(self)
        if actions is not proposed:
            buffer_actions = self.policy.scale_action(actions) if isinstance(self.action_space, spaces.Box) else actions
        return actions, buffer_actions

    def _store_transition(
        self,
        replay_buffer: ReplayBuffer,
        buffer_action: np.ndarray,
        new_obs: Observations,
        reward: np.ndarray,
        dones: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        # VecNormalize would clip an infinity out of sight.
        normalizer = self._vec_normalize_env
        raw_obs, raw_reward = (new_obs, reward) if normalizer is None else (normalizer.old_obs, normalizer.old_reward)
        check_step(raw_obs, raw_reward, infos, self.num_timesteps)

        ended = self.episodes.step(self._last_obs, raw_reward, dones)
        self._n_just_ended = int(dones.sum()) if ended else 0
        super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)
        for episode in ended:
            self._on_episode_end(episode)

    def _on_episode_end(self, episode: Episode) -> None:
        self.trained_episodes += self._n_updates > 0
        if self.has_uncertainty:
            observations = stack(episode.sample)
            for name, part in self.policy.uncertainty_parts(observations).items():
                self.logger.record_mean(f"uncertainty/{name}", float(part.mean()))
            uncertainty = self.policy.uncertainty(observations)
            if np.isnan(uncertainty).any():
                # QR-DQN does not look at its loss, and would go on to the end with action 0.
                raise FloatingPointError(f"The student's network has diverged: it gives NaN at step {self.num_timesteps}.")
            self.logger.record_mean("uncertainty/mean", float(uncertainty.mean()))
            self.logger.record("uncertainty/histogram", th.from_numpy(uncertainty), exclude=("stdout", "log", "json", "csv"))
        if self.reuser is not None:
            self.reuser.end_episode(self, episode)
        if self._advisor is not None:
            self._advisor.on_episode_end(episode)

    def collect_rollouts(self, env: VecEnv, callback: BaseCallback, *args: Any, **kwargs: Any) -> RolloutReturn:
        rollout = super().collect_rollouts(env, callback, *args, **kwargs)
        if not rollout.continue_training:
            # SB3 drops the step on which a callback stops training, though its advice has been paid for.
            step = callback.locals
            self._update_info_buffer(step["infos"], step["dones"])
            self._store_transition(
                *(step[name] for name in ("replay_buffer", "buffer_actions", "new_obs", "rewards", "dones", "infos"))
            )
            self._on_step()
            self._episode_num += self._n_just_ended
        return rollout

    def save(self, path: PathOrFile, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None) -> None:
        rule, include = self.rule, list(include or ())
        if isinstance(rule, Rule) and "rule" not in include:
            # Merely left out, it would load as the default rule.
            self.rule = None
        try:
            super().save(path, exclude, include)
        finally:
            self.rule = rule

    def _excluded_save_params(self) -> list[str]:
        excluded = [*super()._excluded_save_params(), "_advisor", "advice_rng"]
        # Names and paths are saved. Users' objects are not: a teacher may drag a whole replay buffer along.
        if not isinstance(self.teacher, str) or not isinstance(self.rule, str):
            excluded.append("teacher")
        # The file's answers are in the ledger.
        return [*excluded, "advice_file"] if self.advice.kept.n_loaded else excluded
