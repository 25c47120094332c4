"""
RL Zoo integration.

Importing ``rl_zoo3`` takes seconds and replaces Gymnasium's ``TimeLimit`` in the whole process,
so this package does it only when a function needs it.
"""

from sb3_advice.zoo.registry import ALGORITHMS, CONFIG_DIR, register

__all__ = ["ALGORITHMS", "CONFIG_DIR", "register"]
