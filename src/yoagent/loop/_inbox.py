"""Messages that wait for a run to take them."""

from collections import deque

from yoagent.messages import Message


class Inbox:
    """Messages for a run that is going, or for the next one. Safe from any thread."""

    __slots__ = ("follow_ups", "steering")

    def __init__(self) -> None:
        self.steering: deque[Message] = deque()
        """Messages that are all delivered at the next turn boundary."""
        self.follow_ups: deque[Message] = deque()
        """Messages of which one is delivered each time that the run would end."""

    def steer(self, *messages: Message) -> None:
        """Add to `steering`."""
        self.steering.extend(messages)

    def follow_up(self, *messages: Message) -> None:
        """Add to `follow_ups`."""
        self.follow_ups.extend(messages)

    def clear(self) -> list[Message]:
        """Take every message back, in the order in which they would have been delivered."""
        taken = []
        for queue in self.steering, self.follow_ups:
            while message := take_next(queue):
                taken.append(message)
        return taken

    def __len__(self) -> int:
        return len(self.steering) + len(self.follow_ups)


def take_next(queue: deque[Message]) -> Message | None:
    """The first message, removed in one step, since another thread may be emptying the queue."""
    try:
        return queue.popleft()
    except IndexError:
        return None
