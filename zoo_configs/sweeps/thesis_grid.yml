# The thesis's table 3.2 and appendix A.2: 4 tasks x 3 heads x 4 values x 6 thresholds x 15 seeds = 4,320 runs.
format_version: 1
extends: thesis.yml

environments:
  CartPole-v1: {grid: {threshold: [0.3, 0.5, 0.7, 0.9, 1.2, 1.5]}}
  Acrobot-v1: {grid: {threshold: [0.02, 0.05, 0.1, 0.5, 0.8, 1.0]}}
  MountainCar-v0: {grid: {threshold: [0.2, 0.5, 0.7, 1, 2, 3]}}
  LunarLander-v3: {grid: {threshold: [1, 2, 4, 8, 16, 32]}}

conditions:
  ensemble fixed: {grid: {n_members: [2, 3, 4, 5]}}
  dropout fixed: {grid: {dropout_rate: [0.1, 0.2, 0.4, 0.8]}}
  varnet fixed: {grid: {nll_weight: [0.001, 0.01, 0.1, 1.0]}}
