# The defaults with 200 calls, and their controls, under the thesis's protocol and with its teachers.
# The thesis's own conditions, which are controls too, are in thesis.yml.
format_version: 1
extends: thesis

defaults:
  seeds: 5
  budget: 200
  reuse: true
  uncertainty: varnet
  rule: paced

conditions:
  defaults:
  AIR: {rule: air, reuse: air, episodes: 100}
  early with reuse: {rule: early, episodes: 100}
  random with reuse: {rule: random, episodes: 100}
  imitation alone: {gradient_steps: 0, episodes: 100}
  # With no head and one-step returns, AdvisedDQN makes DQN's updates, only sooner.
  tuned DQN: {conf_file: ../dqn.yml, uncertainty: null, n_steps: 1, teacher: null, inherit: false}
