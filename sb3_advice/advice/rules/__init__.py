"""When the teacher is asked."""

import inspect
from typing import Any

from sb3_advice.advice.rules.base import Rule, Situation
from sb3_advice.advice.rules.blind import Early, Random
from sb3_advice.advice.rules.dynamics import UnsureDynamics
from sb3_advice.advice.rules.paced import Paced
from sb3_advice.advice.rules.teacher_led import Importance, MistakeCorrecting, Predictive
from sb3_advice.advice.rules.uncertain import RAQT, Fixed, Percentile
from sb3_advice.advice.rules.unfamiliar import AIR, AdviceNovelty
from sb3_advice.common.checks import check_name

RULES: dict[str, type[Rule]] = {
    "paced": Paced,
    "fixed": Fixed,
    "raqt": RAQT,
    "sua": Percentile,
    "early": Early,
    "random": Random,
    "importance": Importance,
    "mistake_correcting": MistakeCorrecting,
    "predictive": Predictive,
    "novelty": AdviceNovelty,
    "air": AIR,
    "dynamics": UnsureDynamics,
}


def make_rule(name: str, **settings: Any) -> Rule:
    """
    :param name: A name in ``RULES``.
    :param settings: The arguments of that rule's class.
    """
    check_name("rule", name, RULES)
    parameters = inspect.signature(RULES[name]).parameters
    for setting in settings:
        if setting not in parameters:
            raise ValueError(f"The rule {name!r} takes no `{setting}`. It takes: {', '.join(parameters) or 'nothing'}.")
    for setting, parameter in parameters.items():
        if parameter.default is parameter.empty and setting not in settings:
            raise ValueError(f"The rule {name!r} needs a `{setting}`.")
    return RULES[name](**settings)


__all__ = ["RULES", "Rule", "Situation", "make_rule"]
