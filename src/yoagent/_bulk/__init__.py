"""Jobs of many prompts. `yoagent` exports `run_many`."""

from yoagent._bulk._job import run_many

__all__ = ["run_many"]
