"""`Window`: our own share of a limit that does not refill evenly, and when each part comes free."""

from bisect import bisect_right

_SLACK = 0.005  # of the window
_LEAST_SLACK = 0.015  # seconds
_LEAST_WAIT = 0.001


class Window:
    """A fixed window frees all its requests together, and a sliding one each in its turn."""

    def __init__(self) -> None:
        self.slack = _LEAST_SLACK
        """The seconds by which a reset may be off, since requests take uneven times to arrive."""
        self._frees_at: list[float] = []
        self._sums = [0]
        """At each index, the amount of all the requests before that one."""

    def hold(self, amount: int, sent_at: float, reset: float) -> None:
        """Count a request until its response's reset."""
        self.slack = max(self.slack, reset * _SLACK)
        index = bisect_right(self._frees_at, sent_at + reset)  # at the end, or near it
        self._frees_at.insert(index, sent_at + reset)
        self._sums[index + 1 :] = [total + amount for total in self._sums[index:]]

    def forget_until(self, moment: float) -> None:
        count = bisect_right(self._frees_at, moment - self.slack)
        if count * 2 > len(self._frees_at):  # not each time, since the rest has to move
            del self._frees_at[:count], self._sums[:count]

    def released(self, start: float, end: float) -> int:
        """The amount that has surely come free in between."""
        first = bisect_right(self._frees_at, start + self.slack)
        last = bisect_right(self._frees_at, end - self.slack)
        return max(self._sums[last] - self._sums[first], 0)

    def held_after(self, moment: float) -> int:
        """The amount that comes free later than that."""
        return self._sums[-1] - self._sums[bisect_right(self._frees_at, moment)]

    def seconds_to_release(self, now: float) -> float:
        """Until more may have come free."""
        index = bisect_right(self._frees_at, now - self.slack)
        if index == len(self._frees_at):
            return self.slack
        return max(self._frees_at[index] + self.slack - now, _LEAST_WAIT)
