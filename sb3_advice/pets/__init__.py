from sb3_advice.pets.pets import PETS
from sb3_advice.pets.policies import MlpPolicy, PETSPolicy

__all__ = ["PETS", "MlpPolicy", "PETSPolicy"]
