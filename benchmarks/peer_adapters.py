"""The `viv` problem and afcjax's hyperparameters, as Rejax and Stable-Baselines3 take them."""

import time

import numpy as np
import rejax
from gymnax.environments import environment, spaces

import afcjax
from afcjax import dqn
from afcjax.envs import Discrete
from afcjax.gym import GymEnv


class Gymnax(environment.Environment):
    default_params = None

    def __init__(self, env):
        self.env = env

    def step_env(self, key, state, action, params):
        observation, state, reward, terminated, truncated, _ = self.env.step(key, state, action, params)
        return observation, state, reward, terminated | truncated, {}

    def reset_env(self, key, params):
        return self.env.reset(key, params)

    def action_space(self, params):
        space = self.env.action_space(params)
        return (
            spaces.Discrete(space.n) if isinstance(space, Discrete) else spaces.Box(space.low, space.high, space.shape)
        )

    def observation_space(self, params):
        return spaces.Box(-np.inf, np.inf, self.env.observation_space(params).shape)


def rejax_learner(env, params, config):
    """Rejax with this config, and with its evaluations off."""
    steps = config.episodes * env.episode_steps
    shared = {
        "env": Gymnax(env),
        "env_params": params,
        "total_timesteps": steps,
        "eval_freq": steps,
        "skip_initial_evaluation": True,
        "num_envs": 1,
        "normalize_observations": True,
        "normalize_rewards": True,
        "learning_rate": config.learning_rate,
        "gamma": config.discount,
        "max_grad_norm": config.max_gradient_norm,
    }
    if isinstance(config, dqn.Config):
        assert config.hidden == (64, 64), "the only size that Rejax's DQN has"
        learner = rejax.DQN.create(
            agent_kwargs={"activation": config.activation},
            buffer_size=config.buffer,
            fill_buffer=config.batch,
            batch_size=config.batch,
            ddqn=config.double,
            target_update_freq=1,
            polyak=1 - config.target_rate,
            eps_end=config.final_epsilon,
            exploration_fraction=config.exploration_episodes / config.episodes,
            **shared,
        )
    else:
        learner = rejax.PPO.create(
            agent_kwargs={"activation": config.activation, "hidden_layer_sizes": config.hidden},
            num_steps=env.episode_steps,
            num_epochs=config.epochs,
            num_minibatches=config.minibatches,
            gae_lambda=config.gae_lambda,
            clip_eps=config.clip,
            ent_coef=config.entropy_weight,
            vf_coef=1.0,
            **shared,
        )
    return learner.replace(eval_callback=lambda *_: ())


def rejax_train(learner, config, key):
    """The weights and the observations' moments that Rejax ends with."""
    state = learner.init_state(key)
    if isinstance(config, dqn.Config):
        state = learner.train(train_state=state)[0]
        return state.q_ts.params, state.obs_rms_state
    # Rejax has no setting for the first exploration noise.
    weights = state.actor_ts.params["params"]
    weights = {"params": weights | {"action_log_std": weights["action_log_std"] + config.log_std}}
    state = learner.train(train_state=state.replace(actor_ts=state.actor_ts.replace(params=weights)))[0]
    return state.actor_ts.params, state.obs_rms_state


def stable_baselines(settings, seed):
    """One agent on one thread: its steps a second after a first episode, and its mean return without noise."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    torch.set_num_threads(1)
    config = afcjax.ppo.Config(**settings)
    env = VecNormalize(DummyVecEnv([lambda: GymEnv("viv")]), gamma=config.discount)
    steps = env.envs[0].lanes.env.episode_steps
    model = PPO(
        "MlpPolicy",
        env,
        learning_rate=config.learning_rate,
        n_steps=steps,
        batch_size=steps // config.minibatches,
        n_epochs=config.epochs,
        gamma=config.discount,
        gae_lambda=config.gae_lambda,
        clip_range=config.clip,
        ent_coef=config.entropy_weight,
        max_grad_norm=config.max_gradient_norm,
        policy_kwargs={"net_arch": list(config.hidden), "log_std_init": config.log_std},
        seed=seed,
        device="cpu",
    ).learn(steps)
    began = time.perf_counter()
    model.learn((config.episodes - 1) * steps, reset_num_timesteps=False)
    rate = (config.episodes - 1) * steps / (time.perf_counter() - began)
    env.training, env.norm_reward, total = False, False, 0.0
    observation = env.reset()
    for _ in range(16 * steps):
        observation, reward, _, _ = env.step(model.predict(observation, deterministic=True)[0])
        total += float(reward[0]) / 16
    return rate, total
