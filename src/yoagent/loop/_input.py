"""Passes the user's messages through the `on_input` hooks, and adds them to the history."""

from collections import deque
from collections.abc import Sequence

from msgspec.structs import replace

from yoagent._saved import check_storable
from yoagent.loop._inbox import take_next
from yoagent.loop._run import Run
from yoagent.loop._stop import is_interruption
from yoagent.messages import Message, Text, UserMessage


async def apply_on_input(run: Run, messages: Sequence[Message]) -> list[Message]:
    """The messages as `on_input` leaves them. If it refuses one, this raises."""
    screened = list(messages)
    for hook in run.hooks.on_input:
        for index, message in enumerate(screened):
            if not isinstance(message, UserMessage):
                continue
            with run.stop.token.scope():
                changed = await hook(message)
            if isinstance(changed, str):
                changed = replace(message, content=(Text(changed),))
            screened[index] = changed or message
            check_storable(screened[index])
    return screened


async def deliver_queued(run: Run, *, is_reply_due: bool) -> bool:
    """Add all steering, or one follow-up if the model has nothing else to answer.

    Returns whether the model now has something to answer.
    """
    inbox = run.config.inbox
    if not (is_reply_due or inbox.steering):
        is_reply_due = await _deliver_next(run, inbox.follow_ups)
    while inbox.steering:
        is_reply_due |= await _deliver_next(run, inbox.steering)
    return is_reply_due


async def _deliver_next(run: Run, queue: deque[Message]) -> bool:
    if (message := take_next(queue)) is None:
        return False
    try:
        screened = await apply_on_input(run, [message])
    except BaseException as error:
        if is_interruption(error):  # it was not refused, so it waits for the next run
            queue.appendleft(message)
        raise
    await run.writer.add(*screened)
    return True
