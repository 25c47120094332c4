# The thesis's "Kaiming initialization" may mean nn.Linear's own, which torch also calls so. thesis.yml has the gain for ReLU.
format_version: 1
extends: thesis
defaults:
  policy_kwargs: {net_arch: [256, 256], relu_gain: false}
environments:
  CartPole-v1:
  Acrobot-v1: {seeds: 5}
conditions:
  ensemble fixed:
