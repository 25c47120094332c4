"""The heads that give a network its uncertainty."""

import inspect
from typing import Any

from sb3_advice.common.checks import check_name
from sb3_advice.uncertainty.heads import Dropout, Ensemble, Head, VarianceEnsemble, VarianceNetwork

HEADS: dict[str, type[Head]] = {
    "varnet": VarianceNetwork,
    "ensemble": Ensemble,
    "dropout": Dropout,
    "ensemble_varnet": VarianceEnsemble,
}


def make_head(uncertainty: str | None, **settings: Any) -> Head:
    """
    :param uncertainty: A name in ``HEADS``, or ``None`` for an ordinary network.
    :param settings: Settings of any head. The chosen one takes those that it names.
    """
    if uncertainty is None:
        return Head()
    check_name("uncertainty", uncertainty, HEADS)
    head_class = HEADS[uncertainty]
    return head_class(**{name: settings[name] for name in inspect.signature(head_class).parameters if name in settings})


__all__ = ["HEADS", "Dropout", "Ensemble", "Head", "VarianceEnsemble", "VarianceNetwork", "make_head"]
