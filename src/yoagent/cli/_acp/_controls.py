"""What the editor's menus can change: the mode, the model and the thinking level."""

from collections.abc import Iterable
from typing import Any, cast

from acp import RequestError

from yoagent._support.threads import run_blocking
from yoagent.cli._acp._editor import Editor
from yoagent.cli._acp._wire import INVALID_PARAMS, Json
from yoagent.cli._config import THINKING_LEVELS
from yoagent.cli._conversation import Conversation
from yoagent.cli._models import build_model, known_models

_MODES = {
    "ask": ("Ask", "Asks before edits and commands"),
    "plan": ("Plan", "Changes nothing, and proposes a plan"),
    "auto": ("Auto", "Runs edits and sandboxed commands unasked, with no network"),
    "yes": ("Allow all", "Runs edits, commands and other tools unasked"),
}


class Controls:
    def __init__(self, conversation: Conversation, editor: Editor) -> None:
        self._conversation, self._editor = conversation, editor
        self._policy = conversation.permissions.policy
        self._models = [conversation.spec, *known_models()]
        # Auto promises a sandbox with no network, which is settled when the tools are opened.
        self._modes = [it for it in _MODES if it != "auto" or self._policy.mode == "auto"]

    def modes(self) -> Json:
        """For editors that do not yet read the mode from `options`."""
        modes = [{"id": it, **_described(it)} for it in self._modes]
        return {"currentModeId": self._policy.mode, "availableModes": modes}

    def options(self) -> list[Json]:
        spec, thinking = self._conversation.spec, self._conversation.settings.config.thinking
        modes = [{"value": it, **_described(it)} for it in self._modes]
        return [
            _menu("mode", "mode", self._policy.mode, modes),
            _menu("model", "model", spec, _plain([*self._models, spec])),
            _menu("thinking", "thought_level", thinking or "off", _plain(THINKING_LEVELS)),
        ]

    async def set(self, name: str, value: object) -> None:
        conversation = self._conversation
        if name == "mode" and value in self._modes:
            self._policy.mode = cast(Any, value)
            self._editor.update("current_mode_update", currentModeId=value)
        elif name == "thinking" and value in THINKING_LEVELS:
            conversation.set_thinking(str(value))
        elif name == "model" and isinstance(value, str):
            model = await run_blocking(lambda: build_model(value, conversation.settings))
            conversation.set_model(value, model)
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


def _described(mode: str) -> Json:
    name, description = _MODES[mode]
    return {"name": name, "description": description}


def _plain(values: Iterable[str]) -> list[Json]:
    return [{"value": it, "name": it} for it in dict.fromkeys(values)]
