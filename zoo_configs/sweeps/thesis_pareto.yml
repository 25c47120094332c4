# The thesis's figure 3.4: return against budget on CartPole. Its text does not list the budgets, so these are ours.
format_version: 1
extends: thesis.yml

defaults:
  seeds: 5
  grid:
    budget: [100, 500, 2000, 8000]

environments: [CartPole-v1]

conditions:
  no advice:
  ensemble fixed:
  dropout fixed:
  varnet fixed:
