"""Run and score untrusted code in Mayfly's microVMs.

with Mayfly() as client, client.sandbox() as box:
    print(box.exec("uname -r").stdout)
"""

from . import types
from ._async.client import AsyncMayfly
from ._async.commands import AsyncStream
from ._async.connection import AsyncConnection
from ._async.processes import AsyncProcess
from ._async.sandbox import AsyncSandbox
from ._errors import (
    APIError,
    BuildError,
    BusyError,
    CommandError,
    ConflictError,
    DiskFullError,
    ForbiddenError,
    GuestUnreachableError,
    InvalidError,
    MayflyConnectionError,
    MayflyError,
    NoCapacityError,
    NoCreditError,
    NotFoundError,
    OutputExpiredError,
    OverQuotaError,
    RateLimitedError,
    RegistryError,
    RequestTimeoutError,
    TooLargeError,
    UnauthorizedError,
    UnavailableError,
    UnrestorableError,
)
from ._output import Chunk, ExecResult, Exit
from ._sync.client import Mayfly
from ._sync.commands import Stream
from ._sync.connection import Connection
from ._sync.processes import Process
from ._sync.sandbox import Sandbox

__all__ = [
    "APIError",
    "AsyncConnection",
    "AsyncMayfly",
    "AsyncProcess",
    "AsyncSandbox",
    "AsyncStream",
    "BuildError",
    "BusyError",
    "Chunk",
    "CommandError",
    "ConflictError",
    "Connection",
    "DiskFullError",
    "ExecResult",
    "Exit",
    "ForbiddenError",
    "GuestUnreachableError",
    "InvalidError",
    "Mayfly",
    "MayflyConnectionError",
    "MayflyError",
    "NoCapacityError",
    "NoCreditError",
    "NotFoundError",
    "OutputExpiredError",
    "OverQuotaError",
    "Process",
    "RateLimitedError",
    "RegistryError",
    "RequestTimeoutError",
    "Sandbox",
    "Stream",
    "TooLargeError",
    "UnauthorizedError",
    "UnavailableError",
    "UnrestorableError",
    "types",
]
