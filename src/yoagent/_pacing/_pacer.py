"""`Pacer`: takes a request through the gates, and tells them how it went."""

import asyncio
import random
from collections.abc import Mapping

from msgspec import Struct

from yoagent._pacing._headers import idle_limits
from yoagent._pacing._lane import Lane, lane_for
from yoagent._pacing._limit import LimitGate, RateLimit
from yoagent._pacing._ticket import Ticket
from yoagent.cancel import CancellationToken
from yoagent.errors import FailureCause, ProviderError
from yoagent.messages import AssistantMessage
from yoagent.providers import ProviderRegistry, StreamConfig
from yoagent.providers._base import Emit, Streams, never_behind
from yoagent.providers._driver import WireProvider
from yoagent.providers._registry import is_offline, stream_with

# A resend is a second try after a 429 that uses none of the run's retries.
_MOST_RESENDS = 20  # a request that is refused this often while others succeed is at fault itself
_STARVED_AFTER = 3  # refusals. The others then pause once, or they might always take the room
_STARVED_PAUSE = 1.0  # seconds, if the server names none
_JITTER = 0.2
_MOST_UNDERESTIMATE = 2  # a server may count this many times the tokens that we do


class Pacer(Struct, frozen=True, kw_only=True):
    """How one agent's requests are paced."""

    limit: RateLimit | bool = True
    """True goes only by what the server teaches. False turns pacing off."""
    may_resend: bool = True
    """Whether a request that met a 429 may queue again, without using a retry."""
    patience: float = 60.0
    """The longest wait, asked for by a server, that a request sits out."""

    async def stream(
        self,
        provider: Streams | ProviderRegistry,
        request: StreamConfig,
        emit: Emit,
        cancel: CancellationToken,
    ) -> AssistantMessage:
        """One attempt, as the loop counts them: the wait, the request and any resends."""
        if self.limit is False:
            return await stream_with(provider, request, emit, cancel)
        lane = lane_for(request)
        is_http = isinstance(provider, ProviderRegistry | WireProvider)
        ticket = Ticket(request, self.patience, expects_headers=is_http)
        gate = self.limit._gate if isinstance(self.limit, RateLimit) else None
        if gate:
            gate.require_fit(ticket)  # in a replay too, which must make the same requests
            if gate.spaces_requests:  # waiting for the first headers would bunch them up again
                ticket.expects_headers = False
            if is_offline(provider, request):
                gate = None
        resends, successes_before = 0, lane.successes
        lane.requests += 1
        try:
            while True:
                trip = _Trip(ticket, lane, gate)
                try:
                    return await trip.make(provider, emit, cancel)
                except ProviderError as error:
                    others_succeed = lane.successes > successes_before
                    if not others_succeed or resends == _MOST_RESENDS:
                        raise
                    if not self._allows_resend(trip, error):
                        raise
                    wait = error.retry_after or 0.0
                resends, successes_before = resends + 1, lane.successes
                if resends == _STARVED_AFTER:
                    lane.pause(wait or _STARVED_PAUSE)  # it waits in the queue, ahead of later ones
                    continue
                ticket.announce(is_own_limit=False)
                with cancel.scope():
                    await asyncio.sleep(wait * (1 + _JITTER * random.random()))
        finally:
            lane.requests -= 1

    def _allows_resend(self, trip: "_Trip", error: ProviderError) -> bool:
        if not self.may_resend or (error.retry_after or 0.0) > self.patience:
            return False
        # Only a response's own status shows that no part of a reply has been emitted.
        return trip.status == 429 and _is_rate_limit(error)


class _Trip:
    """One passage through the gates, to the server and back."""

    __slots__ = ("_gate", "_headers", "_lane", "_ticket", "status")

    def __init__(self, ticket: Ticket, lane: Lane, gate: LimitGate | None) -> None:
        self._ticket, self._lane, self._gate = ticket, lane, gate
        self.status: int | None = None
        self._headers: Mapping[str, str] = {}

    async def make(
        self, provider: Streams | ProviderRegistry, emit: Emit, cancel: CancellationToken
    ) -> AssistantMessage:
        ticket, lane, gate = self._ticket, self._lane, self._gate
        if gate:
            with cancel.scope():
                await gate.enter(ticket)
        is_sent = False
        tokens: int | None = 0  # that it has used, or None if that is unknown
        try:
            if not lane.queue.try_pass(ticket):
                with cancel.scope():
                    await lane.wait(ticket)
            is_sent, tokens = True, None
            request = ticket.request.replace(on_response=self._note_response)
            if gate and gate.limits.concurrency:
                # It must not wait for its consumer, who may be waiting for this very slot.
                request = request.replace(drain=never_behind)
            reply = await stream_with(provider, request, emit, cancel)
            if self.status is None:  # a provider that shows no responses
                lane.note_response(ticket, 200, {})
            if gate and isinstance(reply, AssistantMessage) and reply.usage.total_tokens:
                tokens = reply.usage.total_tokens
                gate.learn(ticket, reply.usage)
            return reply
        except ProviderError as error:
            if _is_rate_limit(error):
                self._blame_size_if_too_large(error)
            if is_sent and _is_rate_limit(error):
                lane.note_refusal(ticket, error.retry_after)
                if gate:
                    gate.note_refusal()
            if error.status and self.status != 200:  # it was turned away, which uses no tokens
                tokens = 0
            raise
        finally:
            if self.status != 200:  # for a success, `note_response` has done this
                lane.note_end(ticket)
            if gate:
                gate.leave(ticket, tokens)

    def _note_response(self, status: int, headers: Mapping[str, str]) -> None:
        self.status, self._headers = status, headers
        self._lane.note_response(self._ticket, status, headers)

    def _blame_size_if_too_large(self, error: ProviderError) -> None:
        """Not every server says in words that a request is over its whole allowance."""
        limits = [
            it.limit for names, it in idle_limits(self._headers).items() if names.counts_input
        ]
        if limits and (tokens := self._ticket.input_tokens) * _MOST_UNDERESTIMATE > min(limits):
            # With this cause, recovery tries a smaller request.
            error.cause, error.window = FailureCause.TOKEN_RATE, int(min(limits))
            error.args = (
                f"{error} (The request has about {tokens:,} tokens, and the limit is "
                f"{error.window:,}. Shorten it, or have the limit raised.)",
            )


def _is_rate_limit(error: ProviderError) -> bool:
    """A 429 may also mean an empty account, or one request that is too large."""
    return error.status == 429 and error.cause is FailureCause.UNAVAILABLE
