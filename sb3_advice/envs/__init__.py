"""The package's own environments. Importing this module registers them with Gymnasium."""

from gymnasium import register

from sb3_advice.envs.perishable import PerishableInventoryEnv

__all__ = ["PerishableInventoryEnv"]

register("PerishableInventory-v0", "sb3_advice.envs.perishable:PerishableInventoryEnv")
