"""The same agent on Temporal. Workers use `DurableAgent`, and clients `Conversation`."""

from yoagent._support.extras import require as _require

_require("temporalio", "temporal")
_require("cryptography", "temporal")

from yoagent.durable._activities import idempotency_key  # noqa: E402
from yoagent.durable._agent import DurableAgent  # noqa: E402
from yoagent.durable._conversation import Conversation  # noqa: E402
from yoagent.durable._encryption import encryption  # noqa: E402

__all__ = ["Conversation", "DurableAgent", "encryption", "idempotency_key"]
