"""The names of a run's stages. Light enough for the command line to import before it has parsed anything."""

from enum import StrEnum


class Stage(StrEnum):
    """In their order."""

    PREPARE = "prepare"
    TRAIN = "train"
    AVERAGE = "average"
    EVALUATE = "evaluate"
    REGISTER = "register"
