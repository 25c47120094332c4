# Asking where the dynamics are unsure, against asking where each Q-value head is, and at random at the same rate.
format_version: 1

defaults:
  seeds: 8
  conf_file: null
  policy: MlpPolicy
  n_timesteps: 3000
  eval_every: 500
  eval_episodes: 5
  teacher: scripted
  budget: 50

environments: [CartPole-v1]

conditions:
  dynamics: {rule: dynamics, threshold: 0.9, uncertainty: null}
  varnet: &head {rule: sua, threshold: 0.9, rule_kwargs: {window: 2000, min_samples: 100}, uncertainty: varnet}
  ensemble: {<<: *head, uncertainty: ensemble}
  dropout: {<<: *head, uncertainty: dropout}
  random: {rule: random, rule_kwargs: {probability: 0.1}, uncertainty: null}
  early: {rule: early, uncertainty: null}
  no advice: {teacher: null, uncertainty: null}
