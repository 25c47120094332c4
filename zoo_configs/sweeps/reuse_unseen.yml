# Tasks that the rule and the reuse were not developed on, with AdvisedDQN's own defaults. It needs the minatar extra.
format_version: 1

defaults:
  seeds: 5
  conf_file: null
  policy: MlpPolicy
  eval_episodes: 20

environments:
  Taxi-v4:
    n_timesteps: 4e4
    teacher: {algo: advised_dqn, n_timesteps: 2e5, n_steps: 1, gamma: 0.95, train_freq: 2, exploration_fraction: 0.4}
  MinAtar/Breakout-v1: &minatar
    n_timesteps: 2e4
    teacher: {algo: advised_dqn, eval_freq: 20000}
  MinAtar/SpaceInvaders-v1: *minatar
  # An episode is 2,500 steps.
  MinAtar/Freeway-v1: {<<: *minatar, eval_episodes: 3}

conditions:
  no advice: {teacher: null}
  defaults:
