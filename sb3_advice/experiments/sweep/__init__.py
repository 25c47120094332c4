"""Run environments x conditions x parameter grid x seeds from one YAML file."""

from sb3_advice.experiments.sweep.store import load_results

__all__ = ["load_results"]
