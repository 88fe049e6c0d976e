"""Decides what a submission means, given the history that the server holds."""

import uuid
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from yoagent import Agent, Allow, Answer, ConfigError, UserMessage
from yoagent.runtime import Decisions, as_messages
from yoagent.web._exchanges import Exchange, exchanges_in, next_exchange, notes_on
from yoagent.web._requests import Refusal, Submission


class Plan(Struct, frozen=True, kw_only=True):
    """What to do for one request."""

    exchanges: list[Exchange]
    """The chat as it will be. The last is the one to answer."""
    prompt: UserMessage | None = None
    decisions: Decisions = {}
    keep: int | None = None
    """How many messages of the history to go on from, if not all."""
    client_has_answer: bool = False
    """Whether the client has the answer as far as it is stored."""
    must_run: bool = True


def make_plan(submission: Submission, agent: Agent[Any]) -> Plan:
    exchanges = exchanges_in(agent.messages)
    known = _named_by(submission, exchanges)
    prompt, intent = submission.prompt, submission.intent

    if known and intent == "regenerate":
        return _regenerate(exchanges, known)
    if prompt is None:
        if known and known is not exchanges[-1]:
            raise Refusal(409, "The chat has gone on since that answer. Load it again.")
        return _go_on(submission, agent, exchanges)
    _check_readable(prompt, agent)
    if known is None:
        return _send(submission, prompt, submission.prompt_id, agent, exchanges)

    is_same_run = submission.run_id == notes_on(known.prompt).get("run")
    approves = any(isinstance(it, Allow) for it in submission.decisions.values())
    # In AG-UI, a rewritten prompt under a new run may as well be an edit, which must not be lost.
    is_no_edit = intent == "send" or is_same_run or approves
    is_same = prompt.content == known.prompt.content or (
        is_no_edit and known.may_be_rewrite_of(prompt)
    )
    if intent == "edit" or (intent == "unsaid" and not is_same):
        edited = replace(known, prompt=prompt, messages=[])
        return Plan(
            exchanges=[*_before(exchanges, known), edited], prompt=prompt, keep=known.position
        )
    if not is_same:
        return _send(submission, prompt, "", agent, exchanges)

    is_last = known is exchanges[-1]
    if intent == "unsaid" and approves:  # from a client that does not send the answer back
        return _go_on(submission, agent, exchanges)
    if intent == "unsaid" and not is_same_run and (known.is_answered or not is_last):
        return _regenerate(exchanges, known)
    if not is_last:
        raise Refusal(409, "This message has been answered already. Load the chat again.")
    # A double click, or a retry after a lost connection: it is one prompt, with one answer.
    return Plan(exchanges=exchanges, must_run=not (known.is_answered or agent.pending))


def _named_by(submission: Submission, exchanges: list[Exchange]) -> Exchange | None:
    for exchange in reversed(exchanges):
        if submission.prompt_id == exchange.id or submission.answer_id == exchange.answer_id:
            return exchange
    names_none = not (submission.prompt or submission.answer_id)
    return exchanges[-1] if exchanges and names_none else None


def _send(
    submission: Submission,
    prompt: UserMessage,
    prompt_id: str,
    agent: Agent[Any],
    exchanges: list[Exchange],
) -> Plan:
    new = next_exchange(agent.messages, prompt, prompt_id or uuid.uuid4().hex)
    return Plan(exchanges=[*exchanges, new], prompt=prompt, decisions=_awaited(submission, agent))


def _regenerate(exchanges: list[Exchange], exchange: Exchange) -> Plan:
    again = replace(exchange, messages=[])
    return Plan(exchanges=[*_before(exchanges, exchange), again], keep=exchange.position + 1)


def _go_on(submission: Submission, agent: Agent[Any], exchanges: list[Exchange]) -> Plan:
    """Go on from a pause, or with an answer that was stopped, failed or lost its worker."""
    if not exchanges:
        raise Refusal(404, "There is no such chat. Start it with a user's message.")
    if submission.intent == "regenerate":
        raise Refusal(400, "`messageId` is not valid: this chat has no such message.")
    decisions = _awaited(submission, agent)
    if not decisions and (agent.pending or exchanges[-1].is_answered):
        raise Refusal(409, "No call in this request is waiting for that. Load the chat again.")
    return Plan(exchanges=exchanges, decisions=decisions, client_has_answer=True)


def _awaited(submission: Submission, agent: Agent[Any]) -> Decisions:
    """The decisions that pending calls wait for: results for the page's, else yes or no."""
    outside = {call.id for call in agent.pending_outside}
    return {
        call.id: decision
        for call in agent.pending
        if (decision := submission.decisions.get(call.id)) is not None
        and isinstance(decision, Answer) == (call.id in outside)
    }


def _before(exchanges: list[Exchange], exchange: Exchange) -> list[Exchange]:
    return [it for it in exchanges if it.position < exchange.position]


def _check_readable(prompt: UserMessage, agent: Agent[Any]) -> None:
    for block in prompt.content:
        if mime_type := getattr(block, "mime_type", None):
            try:
                as_messages(UserMessage([block]), agent.model)
            except ConfigError:
                raise Refusal(400, f"This agent cannot read that {mime_type} attachment.") from None
