"""Joins a student, a rule, the ledger and a teacher."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from sb3_advice.advice.checks import as_action
from sb3_advice.advice.episodes import Episode
from sb3_advice.advice.ledger import Ledger
from sb3_advice.advice.reuse.actions import action_code
from sb3_advice.advice.reuse.handover import check_reuse
from sb3_advice.advice.rules import Rule, Situation, make_rule
from sb3_advice.advice.teachers import EndAdvice, Question, Teacher, make_teacher
from sb3_advice.common.checks import check_count
from sb3_advice.common.observations import select

if TYPE_CHECKING:
    from sb3_advice.advice.student import StudentMixin


class AdviceCallback(BaseCallback):
    """
    Lets a student ask a teacher for actions. It acts before the environment steps, so what is stored is what was executed.

    :param teacher: An SB3 model or policy, a zip, a Zoo run folder, a built-in name, ``"human"``,
        or a function from one raw observation to an action (``None`` declines).
    :param budget: The most answers that the student gets in its life, over all ``learn`` calls and checkpoints.
    :param rule: When to ask: a name in ``RULES``, or a ``Rule``.
    :param threshold: For a named rule that has one.
    :param rule_kwargs: A named rule's other settings.
    :param reuse: Keep imitating the advice while that pays. With ``False`` an answer is executed once, as in the thesis.
        ``"air"`` reuses it as Ilhan et al. do.
    :param advice_file: Answers saved by ``model.advice.save``, to start from. They cost no budget, and need no teacher.
    """

    model: "StudentMixin"

    def __init__(
        self,
        teacher: Any,
        budget: int = 200,
        rule: str | Rule = "paced",
        threshold: float | None = None,
        rule_kwargs: dict[str, Any] | None = None,
        reuse: bool | str = True,
        advice_file: str | Path | None = None,
    ) -> None:
        super().__init__()
        if teacher is None and advice_file is None:
            raise ValueError("Give a `teacher`, an `advice_file`, or both.")
        check_reuse(reuse)
        if advice_file is not None and not reuse:
            raise ValueError("Saved advice can only be reused: an `advice_file` does nothing with `reuse=False`.")
        self.teacher = teacher
        self.budget = check_count("budget", budget)
        self.reuse = reuse
        self.advice_file = advice_file
        settings = {**(rule_kwargs or {}), **({} if threshold is None else {"threshold": threshold})}
        self._rule_recipe = (rule, settings) if isinstance(rule, str) else None
        self.rule = make_rule(rule, **settings) if isinstance(rule, str) else rule
        if not isinstance(self.rule, Rule):
            raise ValueError(f"`rule` must be a name or an instance of sb3_advice.Rule, not {rule!r}.")
        if settings and self._rule_recipe is None:
            raise ValueError(f"{', '.join(settings)}: a rule that is given as an object takes its settings itself.")
        self.settings = {
            "budget": self.budget,
            "rule": rule,
            "threshold": threshold,
            "rule_kwargs": rule_kwargs,
            "reuse": reuse,
        }
        self._teacher: Teacher | None = None
        # The account that the teacher has closed. Given to another student, this callback starts afresh.
        self._ended: Ledger | None = None

    def open_teacher(self, model: "StudentMixin") -> Teacher | None:
        """:return: The teacher, ready for ``model``'s environment, once it is clear that they and the rule fit."""
        name = type(self.rule).__name__
        if self.rule.needs_uncertainty and not model.has_uncertainty:
            raise ValueError(
                f"The rule {name} goes by the student's uncertainty, but it has `uncertainty=None`, or one critic."
            )
        if self.rule.needs_imitator and not self.reuse:
            raise ValueError(f"The rule {name} goes by the imitator, which `reuse=False` does not train.")
        # A student that has spent its budget needs its teacher's files no more.
        if self.teacher is None or model.advice is self._ended or model.advice.spent >= max(self.budget, 1):
            return None
        assert model.env is not None
        teacher = make_teacher(self.teacher, model.env)
        if self.rule.needs_q_values and not teacher.has_q_values:
            raise ValueError(f"The rule {name} goes by the teacher's Q-values, and this teacher has none.")
        return teacher

    def _init_callback(self) -> None:
        model = self.model
        if not hasattr(model, "attach_advisor"):
            raise TypeError(f"{type(model).__name__} cannot take advice: use a student such as sb3_advice.AdvisedDQN.")
        self.dismiss_teacher()
        self._teacher = self.open_teacher(model)
        model.attach_advisor(self)
        if self.advice_file is not None:
            model.advice.kept.load(self.advice_file)
        model.advice.budget = model.advice.spent if self.teacher is None else self.budget
        if model.advice is self._ended:
            self._end_advice()
        if self._teacher is not None:
            model.advice.write_through(self._teacher.save_path)
        if self._rule_recipe is not None:
            # A named rule belongs to the model, so that it is saved with it and goes on where it stopped.
            if model.named_rule is None or model.named_rule[0] != self._rule_recipe:
                model.named_rule = self._rule_recipe, make_rule(self._rule_recipe[0], **self._rule_recipe[1])
            self.rule = model.named_rule[1]
        self.rule.start(model.observation_space, model.action_space)
        self._logged_at = self._stretch_start = (model.num_timesteps, model.advice.spent)

    def _on_step(self) -> bool:
        return True

    def dismiss_teacher(self) -> None:
        """Let the teacher go until the next ``learn``."""
        teacher, self._teacher = self._teacher, None
        if teacher is not None:
            teacher.stop()

    def _end_advice(self) -> None:
        # The model's own setting too, so that neither its next `learn` nor its checkpoint asks again.
        self._ended = ledger = self.model.advice
        self.model.budget = ledger.budget = ledger.spent

    def advise(self, actions: np.ndarray, uncertainty: Callable[[], np.ndarray]) -> np.ndarray:
        """
        Called by the student before each step.

        :param actions: What it is about to do.
        :param uncertainty: Computes its uncertainty there.
        :return: ``actions``, with the teacher's in those rows where it was asked and answered. A copy, if there are any.
        """
        teacher, ledger = self._teacher, self.model.advice
        if teacher is None or ledger.left == 0:
            return actions
        answers: dict[int, np.ndarray] = {}
        try:
            self._consult(teacher, actions, uncertainty, answers)
        except EndAdvice as end:
            self.logger.info(f"Advice has ended with {ledger.left} calls unspent. {end}".strip())
            self._end_advice()
        if ledger.left == 0:
            self.dismiss_teacher()
        if answers:
            actions = actions.copy()
            actions[list(answers)] = list(answers.values())
        return actions

    def _consult(
        self, teacher: Teacher, actions: np.ndarray, uncertainty: Callable[[], np.ndarray], answers: dict[int, np.ndarray]
    ) -> None:
        """Put each answer into ``answers`` as it comes: it has been paid for, even if the next question ends advice."""
        model, ledger = self.model, self.model.advice
        raw_observations = model.raw_observations
        teacher.observe(raw_observations, model.episodes.starts)
        has_uncertainty = model.has_uncertainty and model._n_updates > 0
        if self.rule.needs_uncertainty and not has_uncertainty:
            return

        imitator = model.policy.imitator if self.reuse else None
        situation = Situation(
            model._last_obs,
            raw_observations,
            actions,
            model.episodes.lengths,
            has_uncertainty,
            ledger,
            model.advice_rng,
            imitator,
            np.logical_not(model.reuser.drives) if model.reuser and imitator else False,
            teacher,
            uncertainty,
        )
        wanted = np.asarray(self.rule.ask(situation))
        if wanted.size != len(actions):
            raise ValueError(f"The rule gave {wanted.size} decisions for {len(actions)} environments.")
        for index in teacher.choose(wanted.ravel().nonzero()[0].tolist()):
            if ledger.left == 0:
                break
            answer = teacher.answer(Question(index, actions[index], ledger.left))
            if answer is None:
                ledger.declined += 1
                continue
            action = as_action(answer, model.action_space)
            ledger.add(select(raw_observations, index), action)
            code = action_code(model.action_space)
            ledger.agreed += bool(code.agree(code.labels(action[None]), code.labels(actions[index][None])).item())
            answers[index] = action
            self.rule.on_advice(situation, index)

    def on_episode_end(self, episode: Episode) -> None:
        """Called by the student."""
        self.rule.on_episode_end(episode.total_reward, episode.length)
        self.record()

    def record(self) -> None:
        """Write the ledger to the log."""
        ledger, step = self.model.advice, self.model.num_timesteps
        ledger.threshold = self.rule.threshold
        for count in ("spent", "left", "declined", "looks"):
            self.logger.record(f"advice/{count}", getattr(ledger, count))
        if ledger.spent > 0:
            self.logger.record("advice/agreement", ledger.agreed / ledger.spent)
        if ledger.threshold is not None:
            self.logger.record("advice/threshold", ledger.threshold)
        if "advice/ask_rate" not in self.logger.name_to_value:
            # The log has been written out, so a new stretch starts where the last record ended.
            self._stretch_start = self._logged_at
        self._logged_at = (step, ledger.spent)
        first_step, first_spent = self._stretch_start
        self.logger.record("advice/ask_rate", (ledger.spent - first_spent) / max(step - first_step, 1))
