"""What the two input stages have in common."""

from enum import StrEnum
from typing import NamedTuple

from ..model.design import Design
from .framing import Periods


class State(StrEnum):
    """Of an input stage.

    | From      | When                                     | To        |
    |-----------|------------------------------------------|-----------|
    | SEARCHING | excitation is found                      | LEARNING  |
    | LEARNING  | the periods so far prove to hold none    | SEARCHING |
    | LEARNING  | there are enough to settle the instrument | RUNNING  |

    RUNNING lasts until the stage is replaced. A pause in the excitation changes no state.
    """

    SEARCHING = "searching"
    LEARNING = "learning"
    """Periods are recorded. Each time that their number has doubled, all are estimated afresh."""
    RUNNING = "running"


class Lesson(NamedTuple):
    """All periods so far, from which to estimate afresh."""

    periods: Periods
    dropped: int
    """How many of them have been counted as dropped so far."""
    design: Design | None = None
    """For a periodic input. Otherwise each output finds its own."""
