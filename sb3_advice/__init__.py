"""Action advising for Stable-Baselines3."""

from importlib.metadata import version

from sb3_advice.advice.callback import AdviceCallback
from sb3_advice.advice.rules import Rule, Situation
from sb3_advice.advice.teachers import load_teacher
from sb3_advice.dqn import AdvisedDQN

__version__ = version("sb3_advice")
__all__ = ["AdviceCallback", "AdvisedDQN", "Rule", "Situation", "load_teacher"]
