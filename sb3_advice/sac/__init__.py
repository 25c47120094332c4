from sb3_advice.sac.policies import AdvisedSACPolicy, CnnPolicy, MlpPolicy, MultiInputPolicy
from sb3_advice.sac.sac import AdvisedSAC

__all__ = ["AdvisedSAC", "AdvisedSACPolicy", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]
