"""What a server's words suggest about why it refused a request.

Wording differs by server and changes often, so a phrase only picks where recovery starts. Each
has its vendor and a message beside it, found in a recording or quoted in public by its users.
"""

import re

from yoagent.errors import FailureCause

_ATTACHMENT = (
    # Anthropic: "image exceeds 5 MB maximum: 5316852 bytes > 5242880 bytes"
    r"image exceeds",
    # Anthropic: "At least one of the image dimensions exceed max allowed size: 8000 pixels"
    r"image dimensions|\d pixels",
    # Anthropic: "Could not process image"
    r"could not process image",
    # Anthropic: "A maximum of 100 PDF pages may be provided."
    r"pdf pages",
    # Anthropic: "Too much media: 0 document pages + 101 images > 100"
    r"too much media",
    # Groq: "Too many images provided. This model supports up to 5 images"
    r"too many images",
    # vLLM: "At most 1 image(s) may be provided in one prompt."
    r"at most \d+ image",
    # llama.cpp: "image input is not supported - hint: ... you may need to provide the mmproj"
    # OpenRouter: "No endpoints found that support image input"
    r"image input",
    # OpenAI: "Invalid content type. image_url is only supported by certain models."
    r"image_url is only supported",
    # OpenAI: "The file type you uploaded is not supported", with the code unsupported_file
    # OpenAI: "... but got unsupported MIME type 'audio/mpeg'."
    r"unsupported_file|unsupported mime type",
    # Bedrock: "This model doesn't support the video content block that you provided."
    r"support the (image|document|video) content block",
)
_OUTPUT_LIMIT = (
    # Anthropic: "max_tokens: 64000 > 32000, which is the maximum allowed number of output tokens"
    r"maximum allowed number of output tokens",
    # OpenAI: "max_tokens is too large: 32000. This model supports at most 16384 completion tokens"
    r"max_tokens is too large",
    # Qwen: "Range of max_tokens should be [1, 8192]"
    # DeepSeek: "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"
    r"range of max_tokens",
    # Bedrock: "The maximum tokens you requested exceeds the model limit of 4096."
    r"maximum tokens you requested",
)
_TOKEN_RATE = (
    # OpenAI: "Request too large for gpt-4o in organization org-... on tokens per min (TPM)"
    # Groq: "Request too large for model `llama-3.3-70b-versatile` ... on tokens per minute (TPM)"
    r"request too large for .{0,200}tokens per min",
)
_CONTEXT_OVERFLOW = (
    # Anthropic: "prompt is too long: 3333404 tokens > 200000 maximum"
    # Ollama Cloud: "prompt too long; exceeded max context length by 1119046 tokens"
    r"prompt (is )?too long|exceeded max context length",
    # Anthropic: "input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000"
    r"exceed context limit",
    # OpenAI: "Your input exceeds the context window of this model", code context_length_exceeded
    r"exceeds the context window|context[_ ]length[_ ]exceeded",
    # DeepSeek, OpenRouter, vLLM: "This model's maximum context length is 1048565 tokens."
    # vLLM: "... 'max_completion_tokens' is too large: 8192. This model's maximum context length is"
    # Mistral: "Prompt contains 40000 tokens, too large for model with 32768 maximum context length"
    r"maximum context length|too large for model with",
    # Gemini: "The input token count (1250074) exceeds the maximum number of tokens allowed"
    r"exceeds the maximum number of tokens",
    # Bedrock: "Input is too long for requested model." and "Input Tokens Exceeded: Number of ..."
    r"input is too long|input tokens exceed",
    # xAI: "This model's maximum prompt length is 131072 but the request contains 537812 tokens"
    r"maximum prompt length",
    # Groq: "Please reduce the length of the messages or completion."
    r"reduce the length of the messages",
    # GitHub Copilot: "prompt token count of 131835 exceeds the limit of 128000"
    r"token count of [\d,]+ exceeds the limit",
    # MiniMax: "invalid params, context window exceeds limit"
    r"context window exceeds limit",
    # Kimi: "Your request exceeded model token limit: 262144 (requested: 291351)"
    r"exceeded model token limit",
    # Perplexity: "The total length of all messages is too long.", type too_many_prompt_tokens
    r"too_many_prompt_tokens",
    # Qwen: "Range of input length should be [1, 129024]"
    r"range of input length",
    # llama.cpp: "request (2009 tokens) exceeds the available context size (512 tokens)"
    r"exceeds the available context size|exceed_context_size_error",
    # LM Studio: "tokens to keep from the initial prompt is greater than the context length", and
    # "the model is loaded with context length of only 4096 tokens"
    r"greater than the context length|context length of only",
    # Anthropic, Bedrock, Z.ai: the stop reason model_context_window_exceeded
    r"model_context_window_exceeded",
)
# Rate limits are worded like this too, so these count only under another status than 429.
_OVERFLOW_OR_RATE = (
    # Cohere: "too many tokens: total number of tokens in the prompt cannot exceed 4081"
    r"too many tokens",
    # Moonshot and gateways; from the Rust crate's list, with no whole message on record
    r"token limit exceeded",
)
_REQUEST_SIZE = (
    # Anthropic: "Request exceeds the maximum size", type request_too_large
    r"request_too_large",
    # Gemini: "Request payload size exceeds the limit: 20971520 bytes."
    r"payload size exceeds",
    # nginx: "413 Request Entity Too Large"
    r"entity too large",
)
_UNKNOWN_MODEL = (
    # OpenAI, Groq: "The model `x` does not exist", with the code model_not_found
    r"model_not_found",
    # Bedrock: "The provided model identifier is invalid."
    r"model identifier is invalid",
    # DeepSeek: "The supported API model names are deepseek-v4-pro or ..., but you passed x."
    r"supported api model names",
    # OpenRouter: "openai/x is not a valid model ID"
    r"not a valid model",
    # Mistral: "Invalid model: x", type invalid_model
    r"invalid[_ ]model\b",
    # Z.ai: "Unknown Model, please check the model code."
    r"unknown model",
)
_CONTENT_POLICY = (
    # Azure: "The response was filtered due to the prompt triggering ...", code content_filter
    r"content_filter|content management policy",
    # OpenAI: "Your request was rejected as a result of our safety system", and
    # "Invalid prompt: your prompt was flagged as potentially violating our usage policy"
    r"content[_ ]policy|safety system|usage polic",
    # Anthropic: "Output blocked by content filtering policy"
    r"content filtering policy",
    # Qwen: "Input data may contain inappropriate content.", code data_inspection_failed
    r"data_?inspection_?failed",
    # DeepSeek: "Content Exists Risk"
    r"content exists risk",
)
_BAD_SAMPLE = (
    # Groq: "Failed to call a function. Please adjust your prompt.", code tool_use_failed
    r"tool_use_failed",
    # Gemini: the finish reasons MALFORMED_FUNCTION_CALL, MALFORMED_RESPONSE, UNEXPECTED_TOOL_CALL
    r"malformed_function_call|malformed_response|unexpected_tool_call",
    # Bedrock: the stop reasons malformed_model_output and malformed_tool_use
    r"malformed_model_output|malformed_tool_use",
)
_EMPTY_ACCOUNT = (
    # Anthropic, under 400: "Your credit balance is too low to access the Anthropic API."
    r"credit balance is too low",
    # Gemini, under 429: "Your prepayment credits are depleted."
    r"credits are depleted",
    # xAI: "Your team has either used all available credits or reached its monthly spending limit."
    r"used all available credits",
    # Qwen: "Access denied, please make sure your account is in good standing.", code Arrearage
    r"arrearage",
    # MiniMax, under 200: "insufficient balance"
    r"insufficient balance",
)
# The first that matches decides.
_HINTS = (
    (FailureCause.BAD_SAMPLE, _BAD_SAMPLE),
    (FailureCause.CONTENT_POLICY, _CONTENT_POLICY),
    (FailureCause.UNKNOWN_MODEL, _UNKNOWN_MODEL),
    (FailureCause.TOKEN_RATE, _TOKEN_RATE),
    (FailureCause.OUTPUT_LIMIT, _OUTPUT_LIMIT),
    (FailureCause.CONTEXT_OVERFLOW, _CONTEXT_OVERFLOW),
    (FailureCause.ATTACHMENT, _ATTACHMENT),
    (FailureCause.REQUEST_SIZE, _REQUEST_SIZE),
    (FailureCause.QUOTA, _EMPTY_ACCOUNT),
)
_ATTACHMENT_ERROR_OF_0_1 = (
    r"(?i)ApiError: HTTP (413|(400|415|422).*\b(image|pdf|document|file|media|mime|multimodal))"
)
_STATED_WINDOW = (
    r"(?i)> ?([\d,]+) maximum"
    r"|(?:context (?:length|size|window)|prompt length|tokens allowed|token limit|the limit)"
    r"(?: is| of)?(?: only)?[ :(]+([\d,]{3,})"
    r"|with ([\d,]+) maximum context"
    r"|input length should be \[\d+, ?(\d+)\]"
    r"|\(TPM\): Limit (\d+)"
)


def hinted_cause(text: str, *, is_rate_limit: bool = False) -> FailureCause | None:
    """The cause that a server's message and codes point to, if they point to one."""
    for cause, patterns in _HINTS:
        if _mentions(text, patterns):
            is_one_request_over = is_rate_limit and cause is FailureCause.CONTEXT_OVERFLOW
            return FailureCause.TOKEN_RATE if is_one_request_over else cause
    if not is_rate_limit and _mentions(text, _OVERFLOW_OR_RATE):
        return FailureCause.CONTEXT_OVERFLOW
    return None


def stated_window(text: str) -> int | None:
    """The most tokens that a server says it takes, if it says."""
    match = re.search(_STATED_WINDOW, text)
    digits = "".join(filter(None, match.groups())).replace(",", "") if match else ""
    return int(digits) if 0 < len(digits) < 10 and int(digits) >= 256 else None


def cause_in_text(error_message: str) -> FailureCause:
    """The cause of a failed reply that has only words.

    Version 0.1 and the Rust crate stored such replies, and a custom provider may return one.
    Version 0.1 began the words with the error's class.
    """
    class_name = error_message.partition(":")[0]
    if not (class_name.isidentifier() and class_name.endswith("Error")):
        if "exceeds the limit of" in error_message.lower():
            return FailureCause.CONTEXT_OVERFLOW
        return hinted_cause(error_message) or FailureCause.OTHER
    if class_name == "ContextOverflowError":
        return FailureCause.CONTEXT_OVERFLOW
    if re.match(_ATTACHMENT_ERROR_OF_0_1, error_message):
        return FailureCause.ATTACHMENT
    return FailureCause.OTHER


def _mentions(text: str, patterns: tuple[str, ...]) -> bool:
    return re.search("|".join(patterns), text, re.IGNORECASE) is not None
