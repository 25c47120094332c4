from sb3_advice.qrdqn.policies import AdvisedQRDQNPolicy, CnnPolicy, MlpPolicy, MultiInputPolicy
from sb3_advice.qrdqn.qrdqn import AdvisedQRDQN

__all__ = ["AdvisedQRDQN", "AdvisedQRDQNPolicy", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]
