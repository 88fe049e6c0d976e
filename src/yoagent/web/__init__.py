"""An agent as the back end of a chat page. It needs the `web` extra.

    request -> Submission -> Plan -> events -> updates -> a protocol's stream
               _requests     _plan   the loop  _presenter _ai_sdk, _ag_ui

Updates are what a client may see of a run, in no protocol yet. A run appends them to its feed, and
any number of responses read that, each at its own pace, on this worker or through the store.
"""

from yoagent._support.extras import require

require("starlette", "web")

from yoagent.web._app import chat_app  # noqa: E402
from yoagent.web._encoders import AgUiEncoder, AiSdkEncoder  # noqa: E402
from yoagent.web._options import Caller, ChatLimits  # noqa: E402

__all__ = ["AgUiEncoder", "AiSdkEncoder", "Caller", "ChatLimits", "chat_app"]
