"""The account of what a teacher was asked."""

from pathlib import Path

from gymnasium import spaces

from sb3_advice.advice.store import AdviceStore


class Ledger:
    """
    Counts a student's teacher calls over its whole life, and keeps the answers. It is saved with the model.

    :ivar budget: The most calls allowed, those already spent included.
    :ivar spent: Questions that the teacher answered. Nothing else costs budget.
    :ivar agreed: Answers that equalled what the student was about to do.
    :ivar declined: Questions that the teacher declined.
    :ivar looks: Free consultations of the teacher, by rules in which the teacher decides when to speak.
    :ivar threshold: The rule's threshold at the end of the last episode, if it has one.
    :ivar kept: Every answer, those from an advice file included.
    """

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        self.budget = 0
        self.agreed = 0
        self.declined = 0
        self.looks = 0
        self.threshold: float | None = None
        self.kept = AdviceStore(observation_space, action_space)

    @property
    def spent(self) -> int:
        # Derived, so that no interruption can leave the count and the answers apart.
        return len(self.kept) - self.kept.n_loaded

    @property
    def left(self) -> int:
        return max(self.budget - self.spent, 0)

    def save(self, path: str | Path) -> None:
        """Write the answers to an ``.npz`` file, from which ``advice_file=`` starts another student."""
        self.kept.save(path)

    def __repr__(self) -> str:
        return f"Ledger(budget={self.budget}, spent={self.spent}, declined={self.declined}, looks={self.looks})"
