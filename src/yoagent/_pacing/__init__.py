"""Pacing: requests wait their turn, instead of being refused and using up their retries.

A request, as a `Ticket`, passes two gates, each with a fair queue in front of it (`_queue.py`):

1. the user's `RateLimit`, if there is one (`_limit.py`), which spaces requests and tokens
   (`_schedule.py`) and counts those under way (`_slots.py`);
2. the `Lane` of its host, key and model (`_lane.py`), which learns from 429s (`_backoff.py`)
   and from rate-limit headers (`_headers.py` reads them, and `_quotas.py` keeps count).

Start at `_pacer.py`, which takes it through both. All of this happens inside `Runtime.call_model`,
so a runtime that replays sees one attempt, and none of the clocks here.
"""

from yoagent._pacing._headers import idle_limits
from yoagent._pacing._limit import RateLimit
from yoagent._pacing._pacer import Pacer

__all__ = ["Pacer", "RateLimit", "idle_limits"]
