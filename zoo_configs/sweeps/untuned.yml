# AdvisedDQN's own defaults with no teacher, with and without held exploration. heads.yml has CartPole.
format_version: 1

defaults:
  seeds: 5
  conf_file: null
  policy: MlpPolicy

environments:
  Acrobot-v1: {n_timesteps: 3e4}
  MountainCar-v0: {n_timesteps: 1e5}

conditions:
  defaults:
  plain exploration: {hold_exploration: false}
