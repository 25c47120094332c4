"""What a person needs to be told of a task, and its spaces do not say."""

from collections.abc import Sequence
from typing import NamedTuple

from stable_baselines3.common.vec_env import VecEnv


class Task(NamedTuple):
    """
    :param actions: The names of the actions or, for a ``Box``, of five levels from the lowest to the highest.
    :param readings: The names of the numbers in an observation.
    :param band: The part of the frame's height in which anything happens. A terminal has no rows to spare for the rest.
    :param name: The environment's id.
    """

    actions: Sequence[str] = ()
    readings: Sequence[str] = ()
    band: tuple[float, float] = (0.0, 1.0)
    name: str = "environment"


_CAR = ("position", "velocity")
#: By the environment's id, without its version.
TASKS = {
    "CartPole": Task(("push left", "push right"), ("position", "velocity", "angle", "spin"), (0.38, 0.82)),
    "Acrobot": Task(
        ("turn clockwise", "no torque", "turn anticlockwise"),
        ("shoulder cos", "shoulder sin", "elbow cos", "elbow sin", "shoulder spin", "elbow spin"),
    ),
    "MountainCar": Task(("push left", "coast", "push right"), _CAR),
    "MountainCarContinuous": Task(("push left", "half leftward", "coast", "half rightward", "push right"), _CAR),
    "Pendulum": Task(
        ("full clockwise", "half clockwise", "no torque", "half anticlockwise", "full anticlockwise"), ("cos", "sin", "spin")
    ),
    "LunarLander": Task(
        ("do nothing", "tilt left", "thrust up", "tilt right"),
        ("x", "y", "x speed", "y speed", "angle", "spin", "left leg", "right leg"),
    ),
    "FrozenLake": Task(("left", "down", "right", "up"), ("square",)),
    "CliffWalking": Task(("up", "right", "down", "left"), ("square",)),
    "Taxi": Task(("down", "up", "right", "left", "pickup", "dropoff"), ("state",)),
}
TASKS["FrozenLake8x8"] = TASKS["FrozenLake"]
_MINATAR_ACTIONS = ("do nothing", "left", "up", "right", "down", "fire")


def describe(env: VecEnv) -> Task:
    """The environment's own ``get_action_meanings``, as Atari games have it, goes before what is listed here."""
    spec = env.get_attr("spec", 0)[0]
    task = Task() if spec is None else TASKS.get(spec.name, Task())._replace(name=spec.id)
    if env.has_attr("get_action_meanings"):
        return task._replace(actions=env.env_method("get_action_meanings", indices=0)[0])
    if task.name.startswith("MinAtar/") and env.has_attr("action_set"):
        return task._replace(actions=[_MINATAR_ACTIONS[action] for action in env.get_attr("action_set", 0)[0]])
    return task
