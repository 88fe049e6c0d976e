"""The extension that applies the policy, and puts its questions to whoever can answer."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar

from yoagent import (
    Allow,
    Ask,
    Deny,
    Extension,
    RunContext,
    StreamConfig,
    ToolCall,
    ToolError,
    ToolResultMessage,
)
from yoagent._support.threads import run_blocking
from yoagent.cli._files import with_tilde
from yoagent.cli._policy import NeedsApproval, Policy
from yoagent.cli._rules import EDITING, Rule, save_rules
from yoagent.toolkits import FileChange, Workspace

Decision = TypeVar("Decision", bound=Allow | Deny)

_ANSWER_KEYS = {"yes": "y", "always": "a", "save": "s", "no": "n"}
_NO_TERMINAL = "it needs the user's approval, and there is no terminal to ask on."
_ADVICE = " The user can run the command again with {flags}."
_FILE_CHANGED = "the file changed while the user was being asked. Read it again."


class Question(NamedTuple):
    """Whether a call may run. The answer is `y`, `a`, `s`, `n`, or a reason for saying no."""

    call: ToolCall
    change: FileChange | None
    why: str
    always: Sequence[Rule]

    @property
    def always_in_words(self) -> str:
        return ", ".join(map(_describe_rule, self.always))

    @property
    def choices(self) -> list[tuple[str, str]]:
        """Each answer, with its meaning."""
        choices = [("y", "yes")]
        if rules := self.always_in_words:
            choices.append(("a", f"always allow {rules}, until you quit"))
            choices.append(("s", "the same, and save that for this project"))
        return [*choices, ("n", "no, or type what to do instead")]


Asker: TypeAlias = Callable[[Question], Awaitable[str | None]]  # None if nobody can answer


async def _ask_nobody(question: Question) -> None:
    return None


class Permissions(Extension[Any]):
    """Lets a call run, refuses it, or asks."""

    allows_streaming = True

    def __init__(self, policy: Policy, workspace: Workspace, project: Path) -> None:
        self.policy = policy
        self.ask: Asker | None = _ask_nobody
        """Puts a question to the user. With None, a question ends the run as PENDING."""
        self.change: FileChange | None = None
        """What the latest call does to its file, if it is an edit."""
        self._workspace, self._project = workspace, project
        self._denied: set[str] = set()
        self._allowed: set[str] = set()

    @property
    def was_blocked(self) -> bool:
        """Whether there is a kind of call, such as edits, of which every one was denied."""
        return bool(self._denied - self._allowed)

    def before_model(self, ctx: RunContext[Any], config: StreamConfig, /) -> None:
        ctx.state.pop("is_redirected", None)

    async def before_tool(self, ctx: RunContext[Any], call: ToolCall, /) -> Deny | Ask | None:
        self.change = None
        if ctx.state.get("is_redirected"):
            return Deny("the user turned down an earlier call of this reply, and said why.")
        ruling = self.policy.judge(call, ctx.tools[call.name])
        if isinstance(ruling, Deny):
            return self._record(call, ruling)
        if (problem := await self._preview_edit(ctx, call)) is not None:
            ctx.state["problem"] = problem
            return Deny(problem)
        if ruling is None and ctx.tools[call.name].needs_approval is not True:
            self._allowed.add(_kind_of(call))
            return None

        if (ask := self.ask) is None:
            return Ask()
        question = Question(call, self.change, *(ruling or NeedsApproval()))

        async def decide(call: ToolCall) -> Allow | Deny:
            return self._record(call, await self._decision(ctx, question, await ask(question)))

        return Ask(decide=decide)

    def after_tool(self, ctx: RunContext[Any], result: ToolResultMessage, /) -> str | None:
        if changed := result.metadata.get("protected_changed"):
            names = ", ".join(with_tilde(Path(name)) for name in changed)
            logging.warning("A command changed what may later run outside the sandbox: %s", names)
        problem: str | None = ctx.state.pop("problem", None)
        return problem  # an edit that would fail reads as the tool's error, not as a denial

    async def _preview_edit(self, ctx: RunContext[Any], call: ToolCall) -> str | None:
        """Set `change` to what an edit would do. Returns the error instead, if it would fail.

        Nobody is asked about an edit that cannot be made.
        """
        try:
            if call.name in EDITING:  # previewed in a thread, as that may wait for an editor
                self.change = await run_blocking(lambda: self._workspace.preview(ctx, call))
        except ToolError as error:
            # The error may quote the file, so a secret one is asked about all the same.
            return None if self.policy.secret_opened_by(call) else str(error)
        return None

    async def _decision(
        self, ctx: RunContext[Any], question: Question, answer: str | None
    ) -> Allow | Deny:
        call, shown, why, always = question
        if answer is None:
            flags = "--auto or --yes" if self._workspace.sandbox == "bubblewrap" else "--yes"
            return Deny(_NO_TERMINAL + (f" {why}" if why else _ADVICE.format(flags=flags)))
        choice = _ANSWER_KEYS.get(answer.lower(), answer.lower())
        if choice in ("a", "s") and always:
            self._grant(always, save=choice == "s")
        elif choice in ("", "n", "a", "s"):
            return Deny("the user said no.")
        elif choice != "y":
            ctx.state["is_redirected"] = True
            return Deny(f"the user said no: {answer}")
        if shown:  # the diff that was approved must still be what the call does
            problem = await self._preview_edit(ctx, call)
            if problem or self.change != shown:
                return Deny(_FILE_CHANGED)
        return Allow()

    def _grant(self, rules: Sequence[Rule], *, save: bool) -> None:
        self.policy.allow += rules
        try:
            if save:
                save_rules(self._project, rules)
        except OSError as error:
            logging.warning("The rule holds until you quit, but is not saved: %s.", error.strerror)

    def _record(self, call: ToolCall, decision: Decision) -> Decision:
        (self._denied if isinstance(decision, Deny) else self._allowed).add(_kind_of(call))
        return decision


def _kind_of(call: ToolCall) -> str:
    return "edit" if call.name in EDITING else call.name


def _describe_rule(rule: Rule) -> str:
    if rule.words:
        return f"`{rule.text.removeprefix('bash(')[:-1]} ...`"
    return "edits (dotfiles still ask)" if rule.tools == EDITING else f"every call to {rule.text}"
