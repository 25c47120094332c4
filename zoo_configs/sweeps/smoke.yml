# A check of the whole chain in under a minute: it trains a small teacher, then ten short students.
format_version: 1

defaults:
  seeds: 2
  episodes: 30
  eval_every: 10
  eval_episodes: 5
  env_kwargs: {max_episode_steps: 200}
  teacher: {algo: ppo, n_timesteps: 4096, checkpoint: last}
  policy_kwargs: {net_arch: [64, 64]}

environments: [CartPole-v1]

conditions:
  no advice:
    teacher: null
  varnet RAQT:
    uncertainty: varnet
    rule: raqt
    grid: {budget: [50, 200]}
  default rule:
    grid: {budget: [50, 200]}
