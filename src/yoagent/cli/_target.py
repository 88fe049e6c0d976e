"""Finds the agent that `module:name` stands for."""

import importlib
import os
import sys
from pathlib import Path
from typing import Any

from yoagent import Agent, AgentSpec, ConfigError


def load_agent(target: str) -> Agent[Any]:
    """Import the agent that `module:name` or `path/to/file.py:name` names.

    The name may be that of an `AgentSpec`, or of an `Agent`, which gives its deps too.
    """
    where, _, name = target.rpartition(":")
    if not (where and name.isidentifier()):
        raise ConfigError(f"Name the agent as module:name, such as app:spec, not {target!r}.")
    is_file = where.endswith(".py")
    sys.path.insert(0, str(Path(where).absolute().parent) if is_file else os.getcwd())
    module_name = Path(where).stem if is_file else where
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise  # what is missing is something that the user's module imports
        raise ConfigError(
            f"There is no module {where!r} here. Run this in its folder, or choose a model with -m."
        ) from None
    except SystemExit:
        raise ConfigError(
            f'{where} exits when it is imported. Put that under `if __name__ == "__main__":`.'
        ) from None

    found = getattr(module, name, None)
    if isinstance(found, AgentSpec):
        return Agent.from_spec(found)
    if isinstance(found, Agent):
        return found
    others = [key for key, value in vars(module).items() if isinstance(value, AgentSpec | Agent)]
    advice = f"Try {where}:{others[0]}." if others else "Define one at the top of the module."
    raise ConfigError(f"{where} has no AgentSpec or Agent named {name!r}. {advice}")
