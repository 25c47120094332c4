import numpy as np

Observations = np.ndarray | dict[str, np.ndarray]
