"""Contextual bandits: LinUCB, and its form that calibrates its own confidence bounds."""

from sb3_advice.bandits.linucb import CalLinUCB, LinUCB

__all__ = ["CalLinUCB", "LinUCB"]
