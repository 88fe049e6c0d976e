"""The loop: deliver what the user said, get a reply, answer its calls, and go round.

`_entry.py` starts and ends a run. `_reply.py` gets a turn's reply, and `_calls.py` answers its
calls. An exception inside `run.stop.guard()` stops the run, but the code after the block goes on.
"""

from collections.abc import Sequence
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from yoagent._records import RunState
from yoagent._saved import check_storable
from yoagent.errors import ApiError, FailureCause, OutputError
from yoagent.events import Compaction, TurnEnd, TurnStart
from yoagent.loop._calls import answer_new_calls, answer_paused_calls
from yoagent.loop._decisions import Decisions, Retry
from yoagent.loop._input import apply_on_input, deliver_queued
from yoagent.loop._output import check_answer
from yoagent.loop._reply import get_reply
from yoagent.loop._run import Ending, Run
from yoagent.loop._stop import exit_as_error
from yoagent.loop._toolbox import ToolChoice
from yoagent.loop._turn import compact_now, remake_paused_turn
from yoagent.messages import AssistantMessage, Message, StopReason, ToolResultMessage, UserMessage
from yoagent.providers._repair import final_reply
from yoagent.providers._server_blocks import is_paused

_MAX_PAUSES = 10  # in a row. Each stands for up to ten rounds of the vendor's own loop.


async def take_turns(
    run: Run, prompts: Sequence[Message], decisions: Decisions, tool_choice: ToolChoice
) -> Ending:
    """Take turns until the model gives its final answer, a call is held, or the run is stopped."""
    # With no prompt, the history may already end in an answer. Then no request is needed.
    reply = None if prompts else final_reply(run.history.messages)
    answer = reply  # None for as long as the model has something to reply to
    incoming: list[Message] = []

    with run.stop.guard():
        incoming = await apply_on_input(run, prompts)
        if run.history.calls.is_paused:
            await _resume_turn(run, decisions, has_new_prompt=bool(prompts))

        while _may_go_on(run):
            if answer and not run.config.inbox:
                outcome = await _review_answer(run, answer)
                if isinstance(outcome, UserMessage):
                    answer, incoming = None, [outcome]
                elif not run.config.inbox:  # a message may have come during the review
                    return outcome
            run.account.check(run.config.spec.limits)

            new_reply, answer = await _take_turn(run, incoming, tool_choice, answer)
            reply, incoming = new_reply or reply, []
            if tool_choice != "none":  # a call that was forced on every turn would never end
                tool_choice = "auto"
            await _between_turns(run, answer)

    if reply is None and not run.history.calls.is_paused:
        await run.writer.add(*incoming)  # a prompt that was stopped before its turn is not lost
    return Ending(reply)


def _may_go_on(run: Run) -> bool:
    return not (run.stop.is_stopped or run.history.calls.is_paused)


async def _take_turn(
    run: Run, incoming: Sequence[Message], tool_choice: ToolChoice, answer: AssistantMessage | None
) -> tuple[AssistantMessage | None, AssistantMessage | None]:
    """Get one reply and answer its calls. Returns it, and the answer that the run may end with."""
    number = run.account.state.turn + 1
    run.account.set_turn(number)
    run.events.emit(TurnStart(turn=number))
    reply: AssistantMessage | None = None
    results: list[ToolResultMessage] = []

    with run.stop.guard():
        await run.writer.add(*incoming)
        if await deliver_queued(run, is_reply_due=answer is None):
            turn, reply, retry = await get_reply(run, tool_choice)
            if retry:
                await run.writer.add(_library_message(run, retry.reason))
            else:
                results = await answer_new_calls(run, turn, reply)
            has_results = results and reply.stop_reason is StopReason.TOOL_USE
            needs_another_reply = retry or has_results or _goes_on_after_pause(run, reply)
            answer = None if needs_another_reply else reply

    await _end_turn(run, reply, results)
    return reply, answer


def _goes_on_after_pause(run: Run, reply: AssistantMessage) -> bool:
    """Whether the vendor paused this reply. Raises if it keeps on pausing."""
    if reply.stop_reason is not StopReason.PAUSED:
        return False
    newest_first = (it for it in reversed(run.history.messages) if it.role != "extension")
    pauses = sum(1 for _ in takewhile(is_paused, newest_first))
    if pauses and pauses % _MAX_PAUSES == 0:
        raise ApiError(
            f"The reply is still unfinished after {pauses} pauses (pause_turn). "
            "Call resume() to go on, or give the tool `max_uses`.",
            cause=FailureCause.UNUSABLE_REPLY,
        )
    return True


async def _resume_turn(run: Run, decisions: Decisions, *, has_new_prompt: bool) -> None:
    """Go on with the turn that paused. A new prompt denies what is still undecided."""
    history, calls = run.history, run.history.calls
    if calls.waiting and not (decisions or has_new_prompt):
        if run.runtime.replays_0_1():  # 0.1 listed the tools even when no call could go on
            await remake_paused_turn(run)
        return
    reply = history.messages[history.reply_position]
    assert isinstance(reply, AssistantMessage)
    run.team.activate(history.replying_agent_name)
    run.account.set_turn(calls.run_state.turn)
    run.events.emit(TurnStart(turn=calls.run_state.turn))
    results: list[ToolResultMessage] = []

    with run.stop.guard():
        turn = await remake_paused_turn(run)
        results = await answer_paused_calls(run, turn, decisions, is_superseded=has_new_prompt)

    await _end_turn(run, reply, results)
    if has_new_prompt or run.runtime.replays_0_1():  # 0.1 counted turns anew after any pause
        run.account.set_turn(0)
        run.team.active.forget_instructions()  # they were written before the new prompt


async def _end_turn(
    run: Run, reply: AssistantMessage | None, results: Sequence[ToolResultMessage]
) -> None:
    await run.writer.flush()
    run.events.emit(TurnEnd(turn=run.account.state.turn, message=reply, tool_results=results))
    await run.events.let_others_react()
    run.team.activate(run.history.agent_name)


async def _review_answer(run: Run, reply: AssistantMessage) -> Ending | UserMessage:
    """Check an answer with the `on_stop` hooks, and then against the output type.

    Returns how the run ends, or an objection that keeps it going.
    """
    for hook in run.hooks.on_stop:
        with run.stop.token.scope():
            objection = await hook(reply)
        if isinstance(objection, UserMessage):
            check_storable(objection)
            return replace(objection, source="library")
        if objection:
            return _library_message(run, objection)

    if (output := run.output) is None:
        return Ending(reply)
    with run.stop.token.scope(), exit_as_error():
        is_0_1 = run.runtime.replays_0_1()
        checked = await check_answer(output, run.team.context, reply, as_0_1=is_0_1)
    if not isinstance(checked, Retry):
        return Ending(reply, checked)
    tries = run.account.count_correction()
    if tries > output.retries:
        problem = f"The output is still invalid after {tries} tries: {checked.reason}"
        raise OutputError(problem, text=reply.text)
    advice = "Reply with only the corrected JSON object."
    return _library_message(run, f"That answer is not valid: {checked.reason}\n{advice}")


def _library_message(run: Run, text: str) -> UserMessage:
    return UserMessage(text.strip() or "Try again.", source="library", timestamp=run.timestamp())


async def _between_turns(run: Run, answer: AssistantMessage | None) -> None:
    """Offer the runtime a checkpoint, unless the history alone would not show what comes next."""
    if not _may_go_on(run):
        return
    if answer is None or final_reply(run.history.messages):
        await run.writer.flush()
        await run.runtime.between_turns(_Checkpoint(run))


class _Checkpoint(Struct):
    """The `Checkpoint` that `Runtime.between_turns` is given."""

    run: Run

    def state(self) -> RunState:
        team = self.run.team
        return replace(
            self.run.account.snapshot(),
            extension_states=team.extension_states(),
            instructions=team.active.written_instructions(team.spec),
        )

    async def compact(self) -> Compaction | None:
        return await compact_now(self.run)
