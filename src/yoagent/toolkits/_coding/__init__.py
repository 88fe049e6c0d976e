"""A shell and file tools, for work in one project."""

from yoagent.toolkits._coding._buffers import Buffers
from yoagent.toolkits._coding._changes import FileChange
from yoagent.toolkits._coding._workspace import Workspace, coding_tools

__all__ = ["Buffers", "FileChange", "Workspace", "coding_tools"]
