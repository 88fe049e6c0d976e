"""An agent, the session that stores it, and the settings that made it. It needs no terminal."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from yoagent import (
    Agent,
    CompactionConfig,
    ConfigError,
    Content,
    ExtensionMessage,
    Limits,
    Message,
    ModelConfig,
    RunContext,
    RunResult,
    Session,
    SessionError,
    StreamConfig,
    ThinkingLevel,
    UserMessage,
    WebSearch,
)
from yoagent.cli._config import THINKING_LEVELS, Config
from yoagent.cli._file_history import FileHistory
from yoagent.cli._files import project_root
from yoagent.cli._instructions import NestedInstructions, instruction_files, system_prompt
from yoagent.cli._messages import is_prompt, prompts_in
from yoagent.cli._permissions import Permissions
from yoagent.cli._policy import Policy
from yoagent.cli._sessions import create_session
from yoagent.cli._settings import Settings, provider_of
from yoagent.cli._steps import Step, steps_in, undo_notes, undo_record, undone_by
from yoagent.cli._tools import Toolbox
from yoagent.cli._undo import Restored, undo
from yoagent.extensions import Budget, LoopDetector

# The kind of record that holds a model or thinking level chosen after the last prompt.
_CHOICES_RECORD = "command.choices"
_PLAN_MODE = "Plan mode is on: change nothing and run nothing. Read, then propose a plan."


class Conversation:
    """One conversation with the coding agent, which each front end drives.

    A front end sets `permissions.ask`, adds to `extensions`, and calls `run`.
    """

    def __init__(
        self, settings: Settings, model: ModelConfig, toolbox: Toolbox, session: Session | None
    ) -> None:
        config, workspace = settings.config, toolbox.workspace
        project = project_root(workspace.folders[0])
        self.settings, self.toolbox = settings, toolbox
        self.spec = config.model or ""
        self.instructions = instruction_files(workspace)
        self.permissions = Permissions(Policy(config, workspace), workspace, project)
        self.files = FileHistory(workspace, project, keep=bool(config.save))
        self.extensions: list[object] = [NestedInstructions(workspace), self.permissions]
        self.extensions.append(LoopDetector(ignore=["job"]))
        is_untrusted_budget = config.budget is not None and not settings.has_own_budget
        if is_untrusted_budget and model.cost is None:
            # A stranger's config must not keep the user out.
            logging.warning("The project's budget is ignored: this model has no known price.")
            config.budget = None
        if config.budget is not None:
            self.extensions.append(Budget(config.budget, per="conversation"))
        self.session = session if config.save else None
        self.save_as: Path | None = None  # for a front end that names the session beforehand
        self._notes: list[UserMessage] = []  # for the model, with the next prompt
        self._system_prompt = system_prompt(workspace, self.instructions, config.system)
        self._check_priced(model)
        self.agent = self._make_agent(model, session.path_messages() if session else [])

    async def run(self, *messages: UserMessage) -> RunResult:
        # The session is made with the first prompt, so that no saved conversation is empty.
        if self.settings.config.save and not self.session:
            try:
                folder = self.toolbox.workspace.folders[0]
                self.session = create_session(messages[0].text, folder, self.save_as)
            except SessionError as error:  # a read-only home is no reason not to answer
                logging.warning("This conversation is not saved. %s", error)
                self.settings.config.save = False
        # A new agent has nothing queued from a run that was stopped.
        self._replace_agent(self.agent.messages)
        notes, self._notes = [*undo_notes(self._messages()), *self._notes], []
        return await self.agent.run([*notes, *messages])

    async def compact(self, focus: str = "") -> bool:
        """Summarise older messages, keeping what `focus` asks for. Returns whether any were."""
        extra = [_SummaryFocus(focus)] if focus else []
        self.agent = self._make_agent(self.agent.model, self.agent.messages, extra)
        return await self.agent.compact() is not None

    def message(self, content: Sequence[str | Content]) -> UserMessage:
        """A prompt that records the model, so that a continued conversation uses the same."""
        return UserMessage(content, metadata=self._choices())

    def tell_model(self, text: str) -> None:
        """Have the next prompt bring a note of something that happened outside a run."""
        self._notes.append(UserMessage(text, source="library"))

    def set_model(self, spec: str, model: ModelConfig) -> None:
        self._check_priced(model)
        self.agent.set_model(model)
        self.spec = spec

    def set_thinking(self, level: str) -> None:
        self.agent.thinking_level = ThinkingLevel[level.upper()]
        self.settings.config.thinking = level

    async def save_choices(self) -> None:
        """Store a model or level that no prompt has recorded yet. Call it before leaving."""
        if self.session is None:
            return
        recorded = _recorded_choices(self.session)
        if recorded and recorded != self._choices():
            await self.session.append([ExtensionMessage(_CHOICES_RECORD, self._choices())])

    def steps(self, since: int = 0) -> list[Step]:
        """The file changes of the calls from message `since` on, apart from undone ones."""
        messages = self._messages()
        undone = {step_id for message in messages for step_id in undone_by(message)}
        return [step for step in steps_in(messages[since:]) if step.id not in undone]

    def undo(self) -> Restored:
        """Undo the file changes of the latest prompt that made any. The messages stay."""
        for position, _ in reversed(prompts_in(self._messages())):
            if steps := self.steps(since=position):
                restored = undo(self.files, steps)
                record = undo_record(steps, restored.files, self.toolbox.workspace.folders[0])
                self._continue_from(self._messages(), [record])
                return restored
        raise ConfigError("There is nothing to undo.")

    def rewind(self, count: int, *, keep_files: bool = False) -> tuple[UserMessage, Restored]:
        """Take back `count` prompts. Returns the earliest, and the files that were restored."""
        prompts = prompts_in(self._messages())
        if not 1 <= count <= len(prompts):
            raise ConfigError(f"Prompts that can be taken back: {len(prompts)}.")
        position, message = prompts[-count]
        steps = [] if keep_files else self.steps(since=position)
        restored = undo(self.files, steps) if steps else Restored()
        messages = self._messages()
        kept, taken_back = messages[:position], messages[position:]
        # What was spent stays spent, and an earlier prompt that was undone stays undone.
        kept_steps = {step.id for step in steps_in(kept)}
        records = [it for it in taken_back if kept_steps.intersection(undone_by(it))]
        if (tally := Budget.tally(messages)).data:
            records.append(tally)
        if self.session:  # what is taken back stays in the file, as a branch
            self.session.seek(self.session.path_entries()[position].parent_id)
        self._continue_from(kept, records)
        return message, restored

    def switch_to(self, session: Session | None) -> None:
        """Go on with another conversation, or with None a new one."""
        if self.session:
            self.session.close()
        self.session = session if self.settings.config.save else None
        self._notes = []
        self._replace_agent(session.path_messages() if session else [])

    def close(self) -> None:
        self.files.close()
        if self.session:
            self.session.close()

    def _messages(self) -> list[Message]:
        return self.session.path_messages() if self.session else self.agent.messages

    def _choices(self) -> dict[str, str | None]:
        """The model, address and thinking level, as the session records them."""
        address = self.settings.addresses.get(provider_of(self.spec))
        thinking = self.settings.config.thinking
        if address and ("@" in address or "?" in address):  # such a URL may hold a secret
            return {"model": None, "thinking": thinking}
        return {"model": self.spec, "base_url": address, "thinking": thinking}

    def _check_priced(self, model: ModelConfig) -> None:
        if self.settings.config.budget is not None and model.cost is None:
            raise ConfigError(
                f"A budget needs the price of {model.provider}:{model.id}, which is not known. "
                "Use one that `yoagent models --all` lists, or cap --max-turns instead."
            )

    def _continue_from(self, messages: list[Message], records: Sequence[Message]) -> None:
        """Add records after `messages`, where the session's head is. They are saved at once."""
        if self.session and records:
            self.session.new_cursor().append_now(records)
        self._replace_agent([*messages, *records])

    def _replace_agent(self, messages: list[Message]) -> None:
        self.agent = self._make_agent(self.agent.model, messages)

    def _make_agent(
        self, model: ModelConfig, messages: list[Message], extra: Sequence[object] = ()
    ) -> Agent:
        config, is_planning = self.settings.config, self.permissions.policy.mode == "plan"
        tools = [*map(self.files.watch, self.toolbox.workspace.tools), *self.toolbox.sources]
        return Agent(
            model,
            system_prompt=f"{self._system_prompt}\n\n{_PLAN_MODE}"
            if is_planning
            else self._system_prompt,
            tools=[*tools, WebSearch()] if config.web else tools,
            thinking_level=ThinkingLevel[(config.thinking or "off").upper()],
            limits=Limits(max_turns=config.max_turns),
            compaction=CompactionConfig(summarize=True),
            tool_execution="sequential",  # so each diff is against the file as it then is
            extensions=[*self.extensions, *extra],
            session=self.session,
            messages=None if self.session else messages,
        )


class _SummaryFocus:
    """The extension that adds the user's wishes to the request for a summary."""

    def __init__(self, focus: str) -> None:
        self._request = UserMessage(f"The user asks this of the notes: {focus}", source="library")

    def before_model(self, ctx: RunContext[Any], config: StreamConfig) -> StreamConfig:
        return config.replace(messages=[*config.messages, self._request])


def recorded_model(session: Session | None) -> Config:
    """The model, address and thinking level that a saved conversation last had."""
    choices = _recorded_choices(session) if session else {}
    model, address, thinking = (choices.get(key) for key in ("model", "base_url", "thinking"))
    config = Config(thinking=thinking if thinking in THINKING_LEVELS else None)
    if isinstance(model, str) and isinstance(address, str | None):
        config.model, config.base_url = model, address
    return config


def _recorded_choices(session: Session) -> dict[str, Any]:
    for message in reversed(session.path_messages()):
        if is_prompt(message):
            return message.metadata
        if message.role == "extension" and message.kind == _CHOICES_RECORD:
            return dict(message.data)
    return {}
