# A check of the whole chain in under a minute: it trains a small teacher, then eight short students.
format_version: 1

defaults:
  seeds: 2
  episodes: 30
  eval_every: 10
  eval_episodes: 5
  env_kwargs: {max_episode_steps: 200}
  teacher: {algo: ppo, n_timesteps: 4096, checkpoint: last}
  policy_kwargs: {net_arch: [64, 64]}
  learning_rate: 1e-3
  learning_starts: 100
  train_freq: 1
  gradient_steps: 1
  target_update_interval: 250

environments: [CartPole-v1]

conditions:
  no advice: {teacher: null}
  RAQT: {rule: raqt, reuse: false, grid: {budget: [50, 200]}}
  defaults:
