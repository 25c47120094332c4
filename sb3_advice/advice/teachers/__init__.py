"""Who the student asks: models, saved files, built-in scripts and functions."""

from sb3_advice.advice.teachers.base import EndAdvice, Question, Teacher
from sb3_advice.advice.teachers.factory import load_teacher, make_teacher
from sb3_advice.advice.teachers.human import HumanTeacher
from sb3_advice.advice.teachers.model import record_normalization

__all__ = ["EndAdvice", "HumanTeacher", "Question", "Teacher", "load_teacher", "make_teacher", "record_normalization"]
