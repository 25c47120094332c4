"""Types that several parts share."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch as th

Observations = np.ndarray | dict[str, np.ndarray]
#: For maths that reads the same in NumPy and in torch.
Array = TypeVar("Array", np.ndarray, th.Tensor)
#: Maps an array to a mean loss and to that loss's gradient, in the array's shape.
Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]
