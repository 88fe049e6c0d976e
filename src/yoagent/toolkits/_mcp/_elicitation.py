"""Puts a server's question to the application's callback, and its reply on the wire."""

import asyncio
import logging
import traceback
from collections.abc import Mapping

from mcp import types

from yoagent._support.awaitables import resolved
from yoagent._support.json_schema import properties_of
from yoagent.toolkits._mcp._clock import Clock
from yoagent.toolkits._mcp._types import Elicitation, OnElicit, Reply

logger = logging.getLogger("yoagent")


class Elicitor:
    """The SDK's elicitation callback. It asks one question at a time."""

    def __init__(self, on_elicit: OnElicit, server: str, clock: Clock) -> None:
        self._on_elicit, self._server, self._clock = on_elicit, server, clock
        self._turn = asyncio.Lock()

    async def __call__(
        self, context: object, params: types.ElicitRequestParams
    ) -> types.ElicitResult:
        try:
            question = _question(self._server, params)
            with self._clock.paused():
                async with self._turn:
                    return _result(question, await resolved(self._on_elicit(question)))
        except Exception as error:  # its text may hold what the user typed
            frame = traceback.extract_tb(error.__traceback__)[-1]
            cause = f"{type(error).__name__} at {frame.filename}:{frame.lineno}"
            logger.warning("A question from %s was cancelled by a %s.", self._server, cause)
            return types.ElicitResult(action="cancel")


def _question(server: str, params: types.ElicitRequestParams) -> Elicitation:
    if isinstance(params, types.ElicitRequestURLParams):
        return Elicitation(server=server, message=params.message, fields={}, url=params.url)
    schema = params.requested_schema
    required = schema.get("required") or ()
    fields = properties_of(schema)
    return Elicitation(server=server, message=params.message, fields=fields, required=required)


def _result(question: Elicitation, reply: Reply) -> types.ElicitResult:
    if not isinstance(reply, Mapping):
        return types.ElicitResult(action=reply or "decline")
    if question.url:
        return types.ElicitResult(action="accept")
    defaults = {name: field.get("default") for name, field in question.fields.items()}
    content = {name: value for name, value in (defaults | dict(reply)).items() if value is not None}
    return types.ElicitResult.model_validate({"action": "accept", "content": content})
