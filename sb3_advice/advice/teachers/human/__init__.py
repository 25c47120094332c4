"""A person as the teacher, in a window or a terminal."""

from sb3_advice.advice.teachers.human.teacher import HumanTeacher

__all__ = ["HumanTeacher"]
