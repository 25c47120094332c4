# AdvisedQRDQN and AdvisedSAC with 200 calls to a scripted teacher, against their parents with the Zoo's tuned settings.
format_version: 1

defaults:
  seeds: 5
  eval_episodes: 20

environments:
  # Runs stop early, but epsilon falls over the Zoo's 8,000 steps in both conditions.
  CartPole-v1: {algo: advised_qrdqn, n_timesteps: 8000, exploration_fraction: 1.0, eval_every: 500}
  Pendulum-v1: {algo: advised_sac, n_timesteps: 3000, eval_every: 200}

conditions:
  advised: {teacher: scripted}
  parent:
    teacher: null
    environments:
      CartPole-v1: {algo: qrdqn, n_timesteps: 32000, exploration_fraction: 0.25}
      Pendulum-v1: {algo: sac, n_timesteps: 5000}
