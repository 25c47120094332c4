# PETS at the sizes of Chua et al. (2018) and Malik et al. (2019). A step takes seconds on a CPU.
#   sb3-advice train --algo pets --env Reacher-v5 -conf zoo_configs/pets_paper.yml
# The papers used environments of their own, so their scores do not carry over. Pendulum and InvertedPendulum take the
# sizes of their cart-pole. Malik et al. used `propagation: ds`, which costs five times as much.

Pendulum-v1: &cartpole
  <<: &paper
    policy: MlpPolicy
    learning_rate: 0.001
    nll_beta: 0.0
    batch_size: 32
    learning_starts: 0
    train_freq: [1, episode]
    gradient_steps: 1000
    n_members: 5
    n_particles: 20
    propagation: tsinf
    n_iterations: 5
    elite_fraction: 0.1
  n_timesteps: 10_000
  policy_kwargs: {net_arch: [500, 500, 500]}
  reward_fn: pendulum
  horizon: 25
  population_size: 400

InvertedPendulum-v5:
  <<: *cartpole
  env_kwargs: {max_episode_steps: 200}
  reward_fn: inverted_pendulum
  termination_fn: inverted_pendulum
  train_freq: 200

Reacher-v5:
  <<: *paper
  n_timesteps: 15_000
  policy_kwargs: {net_arch: [200, 200, 200, 200]}
  reward_fn: reacher
  horizon: 25
  population_size: 400

Pusher-v5:
  <<: *paper
  n_timesteps: 15_000
  policy_kwargs: {net_arch: [200, 200, 200]}
  reward_fn: pusher
  horizon: 25
  population_size: 500

HalfCheetah-v5: &half_cheetah
  <<: *paper
  n_timesteps: 300_000
  policy_kwargs: {net_arch: [200, 200, 200, 200]}
  reward_fn: half_cheetah
  gradient_steps: 10_000
  horizon: 30
  population_size: 500

Ant-v5:
  <<: *half_cheetah
  n_timesteps: 100_000
  env_kwargs: {include_cfrc_ext_in_observation: false}
  reward_fn: ant
  termination_fn: ant
  train_freq: 1000

# Any other task: Reacher's sizes, with the reward and the terminations learned.
default:
  <<: *paper
  n_timesteps: 15_000
  policy_kwargs: {net_arch: [200, 200, 200, 200]}
  horizon: 25
  population_size: 400
