"""A server's prompts, and the messages that one gives."""

from collections.abc import Mapping

from mcp import Client, types

from yoagent import AssistantMessage, Message, Text, UserMessage
from yoagent.toolkits._mcp._listing import all_pages
from yoagent.toolkits._mcp._results import blocks_of
from yoagent.toolkits._mcp._types import McpPrompt


async def list_prompts(client: Client) -> list[McpPrompt]:
    if client.server_capabilities.prompts is None:
        return []
    return [_summary(prompt) for prompt in await all_pages(client.list_prompts, "prompts")]


def _summary(prompt: types.Prompt) -> McpPrompt:
    arguments = prompt.arguments or []
    return McpPrompt(
        name=prompt.name,
        description=prompt.description or prompt.title or "",
        arguments={argument.name: argument.description or "" for argument in arguments},
        required=[argument.name for argument in arguments if argument.required],
    )


async def get_prompt(client: Client, name: str, arguments: Mapping[str, str]) -> list[Message]:
    result = await client.get_prompt(name, dict(arguments))
    return [_message(message) for message in result.messages]


def _message(message: types.PromptMessage) -> Message:
    blocks = blocks_of(message.content)
    if message.role == "user":
        return UserMessage(blocks)
    # No vendor takes an attachment in a reply.
    return AssistantMessage([b if isinstance(b, Text) else Text("[An attachment]") for b in blocks])
