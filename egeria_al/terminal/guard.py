"""Whether a key press can have been meant for the tile on the screen."""

import math
from enum import Enum

# A held key repeats faster than this, in seconds, after a first pause of up to FIRST_REPEAT.
REPEAT, FIRST_REPEAT = 0.1, 0.8
# Presses closer than this arrived in one packet, and say nothing about a held key.
BURST = 0.01
NO_REPLY = 5.0


class Verdict(Enum):
    TAKE = "take"
    UNSEEN = "unseen"
    HELD = "held"
    TAKE_BACK = "take back"  # the press that was taken last has turned out to be a held key's first repeat


class KeyGuard:
    """A tile counts as painted when the terminal has answered a question sent after it.

    Keys and that answer travel down one line, so whatever comes before the answer was pressed before
    the tile showed, however slow the link. A terminal that never answers is taken at its word.
    """

    def __init__(self) -> None:
        self._terminal_replies, self._unanswered = False, 0
        self._sent_at = self._painted_at = math.inf
        self._key, self._pressed_at = "", -math.inf
        self._suspect, self._repeats = False, 0

    def cover(self) -> None:
        """The subject has changed, and its picture is still to come."""
        self._sent_at = self._painted_at = math.inf

    def sent(self, now: float) -> None:
        self._unanswered += 1
        self._sent_at = min(self._sent_at, now)
        if not self._terminal_replies:
            self._painted_at = min(self._painted_at, now)

    def probed(self) -> None:
        self._unanswered += 1

    def replied(self, now: float) -> None:
        self._terminal_replies, self._unanswered = True, max(self._unanswered - 1, 0)
        if self._unanswered == 0 and self._sent_at <= now:
            self._painted_at = min(self._painted_at, now)

    def shows(self, now: float) -> bool:
        if now >= self._sent_at + NO_REPLY and now < self._painted_at:
            self._unanswered = 0
            return True
        return now >= self._painted_at

    def judge(self, key: str, now: float) -> Verdict:
        gap = now - self._pressed_at if key == self._key else math.inf
        self._key, self._pressed_at = key, now
        if gap < REPEAT:
            self._repeats += gap > BURST
            if self._suspect and self._repeats == 2:
                self._suspect = False
                return Verdict.TAKE_BACK
            return Verdict.HELD
        is_seen = self.shows(now)
        self._suspect, self._repeats = is_seen and gap < FIRST_REPEAT, 0
        return Verdict.TAKE if is_seen else Verdict.UNSEEN

    def other_key(self) -> None:
        self._key, self._suspect = "", False
