import numpy as np
import pytest

from egeria_al.terminal.guard import KeyGuard, Verdict


def answering_terminal():
    guard = KeyGuard()
    guard.probed()
    guard.replied(0)
    return guard


def test_on_a_slow_link_a_tile_shows_only_when_the_terminal_says_so():
    guard = answering_terminal()
    guard.sent(1)
    assert guard.judge("1", 2).verdict is Verdict.UNSEEN
    guard.replied(2.5)
    assert guard.judge("1", 3).verdict is Verdict.TAKE


def test_the_reply_to_an_earlier_picture_does_not_count():
    guard = answering_terminal()
    guard.sent(1)
    guard.picture_pending()
    guard.sent(1.5)
    guard.replied(2)
    assert guard.judge("1", 2.1).verdict is Verdict.UNSEEN


def test_a_terminal_that_never_replies_is_taken_at_its_word():
    guard = KeyGuard()
    guard.probed()
    assert guard.judge("1", 0.5).verdict is Verdict.UNSEEN
    guard.sent(1)
    assert guard.judge("2", 1.1).verdict is Verdict.TAKE


def standing(times):
    """How many answers are left after one key was pressed at these times."""
    guard = KeyGuard()
    guard.sent(0)
    judged = [guard.judge("1", time) for time in times]
    return sum((verdict is Verdict.TAKE) - take_back for verdict, take_back in judged)


@pytest.mark.parametrize("delay", [0.18, 0.25, 0.5, 0.66, 1])
@pytest.mark.parametrize("repeat", [0.016, 0.033, 0.09, 0.1, 0.18, 0.3, 0.5])
def test_a_held_key_answers_once(delay, repeat):
    jitter = np.random.default_rng(0).uniform(-0.002, 0.002, 12)
    assert standing([1, *(1 + delay + repeat * np.arange(12) + jitter)]) == 1


def test_answers_before_a_held_key_stand_and_those_after_it_count():
    assert standing([1, 1.7, 2.5, *(3 + 0.18 * np.arange(10)), 5.5, 6.1]) == 5


def test_quick_deliberate_presses_all_count():
    assert standing(1 + np.cumsum([0.2, 0.26, 0.19, 0.23, 0.31, 0.25, 0.22, 0.28])) == 8


def test_through_tmux_a_picture_gets_time_to_arrive():
    guard = KeyGuard(is_relayed=True)
    guard.sent(1)
    assert [guard.shows(time) for time in (1.05, 1.15)] == [False, True]
