from sb3_advice.dqn.dqn import AdvisedDQN
from sb3_advice.dqn.policies import AdvisedDQNPolicy, CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["AdvisedDQN", "AdvisedDQNPolicy", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]
