"""Notices a server that cut a prompt in silence, and answered from what was left."""

import re

from yoagent.errors import ContextOverflowError
from yoagent.loop._attempt import Attempt, as_failed
from yoagent.models._quirks.capacity import may_cut_prompts
from yoagent.providers import StreamConfig
from yoagent.providers._repair import Repair

_LEAST_COUNT = 1_000  # no server has a smaller window, so a lower count is not of our request
_WORD = r"\w{1,12}"


def fail_if_truncated(request: StreamConfig, attempt: Attempt) -> Attempt:
    """The attempt as a failed one, if the server counted fewer tokens than there were words."""
    usage = attempt.reply.usage
    counted = usage.total_tokens - usage.output
    if attempt.error or counted < _LEAST_COUNT or not may_cut_prompts(request.model):
        return attempt
    sent = Repair(request).feed(request.messages)  # with text files, and without failed replies
    texts = [request.system_prompt, *(message.text for message in sent)]
    words = sum(len(re.findall(_WORD, text)) for text in texts)
    if counted >= 0.9 * words:
        return attempt
    error = ContextOverflowError(
        f"The server read only {counted:,} tokens of a request with {words:,} words, so it has "
        "cut the prompt. Give it a larger window: for Ollama, set OLLAMA_CONTEXT_LENGTH.",
        usage=usage,
        window=counted,
    )
    return as_failed(attempt, error)
