"""Adapters for agent frameworks, and the parts for writing another. See docs/frameworks.md.

Importing this package imports no framework. Each adapter is a module with an extra of its own.
"""

from .parts import FinalTool, error_text, python_name

__all__ = ["FinalTool", "error_text", "python_name"]
