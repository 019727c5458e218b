import pytest

from stainsvc.service.watching.settling import Settler


class Watch:
    """One file, which settles in 5 seconds and is given up after 100."""

    def __init__(self):
        self.now = 1e9
        self.settler = Settler(5, 100, lambda: self.now)

    def see(self, state, after=0):
        self.now += after
        self.settler.observe({"a": state})
        return self.settler.is_due("a")


@pytest.fixture
def watch():
    return Watch()


def test_a_file_is_due_once_it_has_been_seen_unchanged_for_long_enough(watch):
    assert [watch.see(1), watch.see(1, after=4), watch.see(1, after=1)] == [False, False, True]


def test_a_slow_copy_is_never_due_or_overdue(watch):
    assert not any(watch.see(size, after=200) or watch.settler.is_overdue("a") for size in range(5))


def test_time_without_an_observation_proves_nothing(watch):
    watch.see(1)
    watch.now += 1000
    assert not watch.settler.is_due("a")


def test_a_file_that_was_out_of_sight_starts_afresh(watch):
    watch.see(1)
    watch.settler.observe({})
    assert not watch.settler.has_seen("a", 1)
    assert not watch.see(1, after=1000)


def test_one_that_is_put_off_is_due_ever_more_rarely_and_when_it_is_time_to_give_up(watch):
    watch.see(1)
    due = []
    for second in range(1, 401):
        if watch.see(1, after=1):
            due.append((second, watch.settler.is_overdue("a")))
            watch.settler.put_off("a")
    assert due == [(second, second >= 100) for second in (5, 10, 20, 40, 80, 100, 200, 400)]


def test_a_change_ends_being_put_off(watch):
    watch.see(1)
    watch.see(1, after=40)
    watch.settler.put_off("a")
    assert [watch.see(2, after=1), watch.see(2, after=5)] == [False, True]
