"""`!command`: the user runs a command themselves, and the model is told what it printed."""

import asyncio
import os

from yoagent import CancellationToken, ToolCall, ToolContext, ToolResultMessage
from yoagent._support import paging
from yoagent._support.secrets import Redactor, secret_variables
from yoagent.cli._chat._transcript import Transcript
from yoagent.cli._conversation import Conversation
from yoagent.toolkits import Workspace

_TIMEOUT_SECONDS = 86_400  # Esc is what stops it
_MAX_CHARACTERS, _MAX_LINES = 20_000, 400


async def run_own_command(conversation: Conversation, transcript: Transcript, command: str) -> None:
    """Run `command` as the user's own shell would: with no sandbox, and every variable."""
    root = conversation.toolbox.workspace.folders[0]
    bash, *_ = Workspace(root, sandbox=False, env=os.environ, bash_timeout=_TIMEOUT_SECONDS).tools
    call, cancel = ToolCall("own", "bash", {"command": command.strip()}), CancellationToken()
    running = asyncio.create_task(bash.run(call.arguments, ToolContext(cancel=cancel)))
    try:
        await asyncio.shield(running)
    except asyncio.CancelledError:
        cancel.cancel()  # this way, its output so far is kept
    result = await running
    output = ToolResultMessage(result.content, tool_call_id=call.id, tool_name=call.name)
    transcript.show_own_command(call, output.text)

    secrets = Redactor((os.environ[name] for name in secret_variables(os.environ)), shortest=6)
    excerpt = paging.tail(secrets.redact(output.text), _MAX_CHARACTERS, _MAX_LINES)
    conversation.tell_model(f"The user ran `{secrets.redact(command.strip())}`:\n{excerpt}")
