"""What the editor's menus can change: the mode, the model and the thinking level."""

from collections.abc import Iterable
from typing import Any, cast

from acp import RequestError

from yoagent import RunContext, StreamConfig
from yoagent._support.threads import run_blocking
from yoagent.cli._acp._editor import Editor
from yoagent.cli._acp._wire import INVALID_PARAMS, Json
from yoagent.cli._config import THINKING_LEVELS
from yoagent.cli._conversation import Conversation
from yoagent.cli._models import address_note, build_model, known_models
from yoagent.cli._settings import provider_of
from yoagent.providers import resolve_api_key

_MODES = {
    "ask": ("Ask", "Asks before edits and commands"),
    "plan": ("Plan", "Changes nothing, and proposes a plan"),
    "auto": ("Auto", "Runs edits and sandboxed commands unasked, with no network"),
    "yes": ("Allow all", "Runs edits, commands and other tools unasked"),
}


class Controls:
    """The editor's menus for one conversation.

    It is also an extension, so that a change of mode reaches a run that is under way.
    """

    def __init__(self, conversation: Conversation, editor: Editor) -> None:
        self._conversation, self._editor = conversation, editor
        self._policy = conversation.permissions.policy
        self._workspace = conversation.toolbox.workspace
        self._has_network = self._policy.mode != "auto"
        usable = [it for it in known_models() if resolve_api_key(provider_of(it))]
        self._models = [conversation.spec, *usable]
        can_go_offline = self._workspace.sandbox == "bubblewrap"
        self._modes = [it for it in _MODES if it != "auto" or can_go_offline]

    def before_model(self, ctx: RunContext[Any], config: StreamConfig) -> None:
        self.match_network()

    def match_network(self) -> None:
        """Give commands the network, or take it away, as the mode says."""
        if self._has_network != (wanted := self._policy.mode != "auto"):
            self._workspace.set_network(wanted)
            self._has_network = wanted

    def modes(self) -> Json:
        """The modes, for editors that do not yet read them from `options`."""
        modes = [{"id": it, **_mode_labels(it)} for it in self._modes]
        return {"currentModeId": self._policy.mode, "availableModes": modes}

    def options(self) -> list[Json]:
        spec, thinking = self._conversation.spec, self._conversation.settings.config.thinking
        modes = [{"value": it, **_mode_labels(it)} for it in self._modes]
        return [
            _menu("mode", "mode", self._policy.mode, modes),
            _menu("model", "model", spec, _as_choices(self._models)),
            _menu("thinking", "thought_level", thinking or "off", _as_choices(THINKING_LEVELS)),
        ]

    async def set(self, name: str, value: object) -> None:
        conversation = self._conversation
        if name == "mode" and value in self._modes:
            self._policy.mode = cast(Any, value)
            # The network returns only between replies: a command that Auto let by may yet start.
            if value == "auto":
                self.match_network()
            self._editor.update("current_mode_update", currentModeId=value)
        elif name == "thinking" and value in THINKING_LEVELS:
            conversation.set_thinking(str(value))
        elif name == "model" and isinstance(value, str):
            model = await run_blocking(lambda: build_model(value, conversation.settings))
            conversation.set_model(value, model)
            self._models.append(value)
            if where := address_note(value, model, conversation.settings):
                self._editor.notes.append(where)
        else:
            raise RequestError(INVALID_PARAMS, f"{value!r} is not on offer for {name!r}.")
        self._editor.update("config_option_update", configOptions=self.options())


def _menu(name: str, category: str, current: str, choices: list[Json]) -> Json:
    return {
        "id": name,
        "name": name.capitalize(),
        "category": category,
        "type": "select",
        "currentValue": current,
        "options": choices,
    }


def _mode_labels(mode: str) -> Json:
    name, description = _MODES[mode]
    return {"name": name, "description": description}


def _as_choices(values: Iterable[str]) -> list[Json]:
    return [{"value": it, "name": it} for it in dict.fromkeys(values)]
