"""MinAtar's games, under their usual ids. MinAtar registers them through a plugin hook that Gymnasium 1.0 removed."""

import gymnasium as gym

GAMES = ("asterix", "breakout", "freeway", "seaquest", "space_invaders")


def register_minatar() -> None:
    """MinAtar itself is imported only when a game is made. Version 1 of a game has only the actions that it uses."""
    for game in GAMES:
        for version in (0, 1):
            if (env_id := f"MinAtar/{game.title().replace('_', '')}-v{version}") not in gym.registry:
                gym.register(env_id, "minatar.gym:BaseEnv", kwargs={"game": game, "use_minimal_action_set": version == 1})
