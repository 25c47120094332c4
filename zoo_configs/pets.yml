# PETS at sizes that suit a CPU: `sb3-advice train --algo pets --env Pendulum-v1`. pets_paper.yml has the paper's sizes.
# Any argument of PETS may stand here. A function is a built-in name or `module:function`; without one, it is learned.
# The MuJoCo tasks need the `mujoco` extra.

Pendulum-v1:
  n_timesteps: 3000
  policy: MlpPolicy

InvertedPendulum-v5:
  n_timesteps: 3000
  policy: MlpPolicy
  reward_fn: inverted_pendulum
  termination_fn: inverted_pendulum
  horizon: 10

Reacher-v5:
  n_timesteps: 1500
  policy: MlpPolicy
  reward_fn: reacher
  learning_starts: 0
  train_freq: [1, episode]
  gradient_steps: 200
  horizon: 15

Pusher-v5:
  n_timesteps: 2000
  policy: MlpPolicy
  reward_fn: pusher
  learning_starts: 0
  train_freq: [1, episode]
  gradient_steps: 300
  horizon: 15

# Episodes are cut to a fifth, so that a few thousand steps hold enough of them.
HalfCheetah-v5:
  n_timesteps: 3000
  policy: MlpPolicy
  env_kwargs: {max_episode_steps: 200}
  reward_fn: half_cheetah
  horizon: 10

Ant-v5:
  n_timesteps: 10_000
  policy: MlpPolicy
  env_kwargs: {max_episode_steps: 200, include_cfrc_ext_in_observation: false}
  policy_kwargs: {net_arch: [128, 128]}
  reward_fn: ant
  termination_fn: ant
  horizon: 10

# Any other task: PETS's own defaults, with the reward and the terminations learned.
default:
  n_timesteps: 3000
  policy: MlpPolicy
