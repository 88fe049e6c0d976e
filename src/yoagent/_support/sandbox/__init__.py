"""Confines a child process with bubblewrap or Landlock. The manual lists what each one holds."""

from yoagent._support.sandbox._sandbox import Kind, Sandbox, available_kind

__all__ = ["Kind", "Sandbox", "available_kind"]
