# The default rule against asking at random at the same pace, once the budget is spent.
format_version: 1
extends: reuse

defaults:
  seeds: 10
  grid: {budget: [50, 100, 200]}
  eval_episodes: 20

environments:
  CartPole-v1: {episodes: 20}
  Acrobot-v1: {episodes: 20}
  MountainCar-v0: {episodes: 20}
  LunarLander-v3: {episodes: 20}

conditions:
  default rule:
  random pacing: {rule_kwargs: {signals: []}}
