"""A shell and file tools, for work in one project."""

from yoagent.toolkits._coding._changes import FileChange
from yoagent.toolkits._coding._workspace import Workspace, coding_tools

__all__ = ["FileChange", "Workspace", "coding_tools"]
