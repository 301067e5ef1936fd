from egeria_al.terminal.guard import KeyGuard, Verdict


def answering_terminal():
    guard = KeyGuard()
    guard.probed()
    guard.replied(0)
    return guard


def test_on_a_slow_link_a_tile_shows_only_when_the_terminal_says_so():
    guard = answering_terminal()
    guard.sent(1)
    assert guard.judge("1", 2) is Verdict.UNSEEN
    guard.replied(2.5)
    assert guard.judge("1", 3) is Verdict.TAKE


def test_the_reply_to_an_earlier_picture_does_not_count():
    guard = answering_terminal()
    guard.sent(1)
    guard.cover()
    guard.sent(1.5)
    guard.replied(2)
    assert guard.judge("1", 2.1) is Verdict.UNSEEN


def test_a_terminal_that_never_replies_is_taken_at_its_word():
    guard = KeyGuard()
    guard.probed()
    assert guard.judge("1", 0.5) is Verdict.UNSEEN
    guard.sent(1)
    assert guard.judge("2", 1.1) is Verdict.TAKE


def test_a_held_key_answers_once():
    guard = KeyGuard()
    guard.sent(0)
    verdicts = [guard.judge("1", time) for time in (1, *(1.5 + 0.033 * i for i in range(30)))]
    assert verdicts.count(Verdict.TAKE) - verdicts.count(Verdict.TAKE_BACK) == 1


def test_quick_deliberate_presses_all_count():
    guard = KeyGuard()
    guard.sent(0)
    assert {guard.judge("1", 1 + 0.2 * i) for i in range(10)} == {Verdict.TAKE}
