import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from rl_zoo3.utils import create_test_env
from stable_baselines3.common.env_checker import check_env as check_sb3_env

from sb3_advice.envs import PerishableInventoryEnv
from sb3_advice.envs.perishable import trade


@pytest.mark.parametrize("settings", [{}, {"shelf_life": 1}, {"demand": np.arange(200) % 13, "shelf_life": 3}])
def test_both_checkers_pass_without_a_warning(settings):
    env = gym.make("sb3_advice.envs:PerishableInventory-v0", **settings).unwrapped
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env)
        check_sb3_env(env)


@pytest.mark.parametrize("shelf_life", [1, 2, 5])
def test_trade_agrees_with_a_shelf_of_single_units(shelf_life):
    stock, shelf = np.zeros(shelf_life - 1), []
    for day, (order, demand) in enumerate(np.random.default_rng(0).integers(8, size=(300, 2))):
        shelf += [day + shelf_life - 1] * order
        shipped, shelf = len(shelf[:demand]), shelf[demand:]
        wasted, shelf = shelf.count(day), [last_day for last_day in shelf if last_day > day]
        stock, outcome = trade(stock, order, demand)
        assert (*outcome, outcome.reward) == (shipped, wasted, demand - shipped, shipped - demand - wasted)
        assert stock.tolist() == [shelf.count(day + ahead) for ahead in range(1, shelf_life)]


def test_an_episode_worked_by_hand():
    env = PerishableInventoryEnv([2] * 7 + [4, 0, 5], shelf_life=2, n_days=3, case_size=2)
    env.reset(seed=0)
    observation, *rest = env.step(5)
    assert observation.tolist() == [3, *[1] * 6, 2, *np.eye(7)[1]]
    assert rest == [0, False, False, {"shipped": 4, "wasted": 0, "stockouts": 0}]
    assert env.step(1)[1:4] == (-6, False, False)
    assert env.step(0)[1:4] == (-3, False, True)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    with pytest.raises(ValueError, match="whole number of cases"):
        env.step(-1)


def test_the_zoo_can_show_an_episode(capsys):
    env = create_test_env("PerishableInventory-v0", hyperparams={"normalize": False}, env_kwargs={"demand": [3] * 99})
    env.reset()
    env.step([2])
    env.render("human")
    assert capsys.readouterr().out == "ordered 2, shipped 2, wasted 0, stockouts 1\n"


@pytest.mark.parametrize(
    ("demand", "cause"), [([1] * 50, "one number a day"), ([-1] * 99, "negative"), ([np.nan] * 99, "finite")]
)
def test_bad_demand(demand, cause):
    with pytest.raises(ValueError, match=cause):
        PerishableInventoryEnv(demand)
