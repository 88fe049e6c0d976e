"""Model ids, as makers write them."""

import re

# us.anthropic.claude-…, ft:gpt-…; then :free, -v1:0, and a snapshot's date.
_PREFIX = re.compile(r"^(ft:|([a-z-]+\.){1,2}(?=[a-z]))")
_SUFFIX = re.compile(r"([-@]20\d\d-?\d\d-?\d\d)?(-v\d(?=:\d+$)|(?<=\d)-v\d)?(:.*)?$")


def bare_id(model_id: str) -> str:
    """The maker's name for a model, without what a host or a snapshot adds to it."""
    name = _SUFFIX.sub("", _PREFIX.sub("", model_id.lower().rpartition("/")[2]), count=1)
    return name.replace(".", "-") if name.startswith("claude") else name
