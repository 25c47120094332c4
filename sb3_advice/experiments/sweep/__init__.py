"""Run environments x conditions x parameter grid x seeds from one YAML file."""
