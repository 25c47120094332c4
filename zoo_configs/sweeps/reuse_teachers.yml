# What a bad teacher costs: the defaults with four bad teachers, against no advice.
format_version: 1
extends: reuse

environments:
  CartPole-v1:
  LunarLander-v3: {episodes: 100}

conditions:
  no advice:
  random teacher: {teacher_noise: 1.0}
  adversarial teacher: {teacher_adversarial: true}
  noisy teacher: {teacher_noise: 0.3}
  half-trained teacher:
    environments:
      CartPole-v1: {teacher: {algo: dqn, n_timesteps: 1e4, checkpoint: last}}
      LunarLander-v3: {teacher: {algo: dqn, n_timesteps: 1e4, checkpoint: last}}
