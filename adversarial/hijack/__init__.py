"""Checks that assume that one of glovebox's own processes has been taken over.

Unlike the payloads they fit only glovebox, and need its test build. `adversarial/matrix` runs them.
"""

from . import host, keeper  # noqa: F401 (they register their checks)
from .check import CHECKS, judge

__all__ = ["CHECKS", "judge"]
