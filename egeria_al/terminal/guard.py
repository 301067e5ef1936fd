"""Rejecting key presses that cannot have been meant for the tile on the screen."""

import math
from dataclasses import dataclass
from enum import Enum
from itertools import pairwise
from typing import NamedTuple

# Systems repeat a held key after a first pause of up to FIRST_REPEAT seconds, and then at least every SLOWEST_REPEAT.
FIRST_REPEAT, SLOWEST_REPEAT = 1.1, 0.55
# No person answers for a new tile within QUICK_REPEAT seconds, or keeps EVEN_GAPS gaps in a row equal to within EVEN.
QUICK_REPEAT, EVEN, EVEN_GAPS = 0.1, 0.012, 3
# Presses closer than this arrived in one packet, and say nothing about a held key.
BURST = 0.01
NO_REPLY = 5.0  # seconds after which a missing reply from the terminal is no longer waited for
# tmux and screen confirm a picture themselves, so it gets this long to reach the terminal.
RELAY_DELAY = 0.1


class Verdict(Enum):
    """What to do with a key press: take it, or reject it as pressed before the tile showed, or as a held key."""

    TAKE = "take"
    UNSEEN = "unseen"
    HELD = "held"


class Judgement(NamedTuple):
    """The verdict on a key press, and the number of earlier answers to undo."""

    verdict: Verdict
    take_back: int = 0  # how many of the latest accepted presses turned out to be repeats of a held key


@dataclass
class _Press:
    """The time of a key press, and whether it was accepted as an answer."""

    time: float
    is_taken: bool = False


class KeyGuard:
    """A filter that rejects a key which is held down, or was pressed before its tile was on the screen.

    After each picture, the terminal is asked for its cursor position. Keys and that reply arrive in one stream, so any
    key before the reply was pressed before the tile showed, however slow the link. If the terminal never replies, a
    picture counts as shown when it is sent.
    """

    def __init__(self, is_relayed: bool = False) -> None:
        self._terminal_replies, self._unanswered = False, 0
        self._sent_at = self._painted_at = math.inf
        self._delay = RELAY_DELAY if is_relayed else 0
        self._key = ""
        self._presses: list[_Press] = []  # the latest presses of that key, with no gap longer than FIRST_REPEAT
        self._held_gap: float | None = None

    def picture_pending(self) -> None:
        """Note that the subject has changed, and that its picture is not on the screen yet."""
        self._sent_at = self._painted_at = math.inf

    def sent(self, now: float) -> None:
        """Note that the picture was sent at this time, followed by a request for the cursor position."""
        self._unanswered += 1
        self._sent_at = min(self._sent_at, now)
        if not self._terminal_replies:
            self._painted_at = min(self._painted_at, now)

    def probed(self) -> None:
        """Note that a request for the cursor position was sent without a picture."""
        self._unanswered += 1

    def replied(self, now: float) -> None:
        """Note a reply from the terminal. The picture is on the screen once every request has its reply."""
        self._terminal_replies, self._unanswered = True, max(self._unanswered - 1, 0)
        if self._unanswered == 0 and self._sent_at <= now:
            self._painted_at = min(self._painted_at, now)

    def shows(self, now: float) -> bool:
        """Tell whether the picture was on the screen at this time. After `NO_REPLY` seconds, assume that it was."""
        if now >= self._sent_at + NO_REPLY and now < self._painted_at:
            self._unanswered = 0
            return True
        return now >= self._painted_at + self._delay

    def judge(self, key: str, now: float) -> Judgement:
        """Record a press of an answer key, and decide whether to accept it.

        A terminal does not report when a key is released, so a held key is recognised by the timing of its repeats.
        """
        gap = now - self._presses[-1].time if self._presses and key == self._key else math.inf
        if gap <= BURST:
            return Judgement(Verdict.HELD)
        if self._held_gap is not None and gap <= 1.5 * self._held_gap + QUICK_REPEAT:
            self._presses = [_Press(now)]
            return Judgement(Verdict.HELD)
        self._key, self._held_gap = key, None
        self._presses = [*(self._presses[-EVEN_GAPS - 1 :] if gap <= FIRST_REPEAT else []), _Press(now)]
        if repeats := self._count_repeat_gaps():
            self._held_gap = gap
            # The first press was deliberate, so only the repeats after it are undone.
            return Judgement(Verdict.HELD, sum(press.is_taken for press in self._presses[1:][-repeats - 1 :]))
        if gap < QUICK_REPEAT:
            return Judgement(Verdict.HELD)
        self._presses[-1].is_taken = self.shows(now)
        return Judgement(Verdict.TAKE if self._presses[-1].is_taken else Verdict.UNSEEN)

    def stored_nothing(self) -> None:
        """Note that the press just accepted stored no answer, so that nothing is undone for it."""
        if self._presses:
            self._presses[-1].is_taken = False

    def other_key(self) -> None:
        """Note that a key other than an answer was pressed, which ends any series of repeats."""
        self._key, self._presses, self._held_gap = "", [], None

    def _count_repeat_gaps(self) -> int:
        """Return how many of the latest gaps between presses show that the key is held, or 0 if they do not."""
        gaps = [later.time - earlier.time for earlier, later in pairwise(self._presses)]
        if len(gaps) >= 2 and max(gaps[-2:]) < QUICK_REPEAT:
            return 2
        last = gaps[-EVEN_GAPS:]
        is_even = len(last) == EVEN_GAPS and max(last) <= SLOWEST_REPEAT and max(last) - min(last) <= EVEN
        return EVEN_GAPS if is_even else 0
