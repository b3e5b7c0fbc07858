"""The "mayfly" sandbox provider for Inspect AI. It needs the `inspect` extra."""

from ._config import MayflyConfig
from ._provider import MayflySandboxEnvironment

__all__ = ["MayflyConfig", "MayflySandboxEnvironment"]
