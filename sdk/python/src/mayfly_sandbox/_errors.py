"""What a call can raise. Each error can be pickled, so it passes between processes."""

from typing import Any

from ._output import ExecResult
from .types import Template


class MayflyError(Exception):
    """The base of this package's errors. A bad argument is a TypeError or a ValueError instead."""


class MayflyConnectionError(MayflyError, ConnectionError):
    """The server could not be reached, the connection broke, or something else answered."""


class CommandError(MayflyError):
    """A command that was run with check=True did not succeed."""

    result: ExecResult


class BuildError(MayflyError):
    """A template's build failed."""

    template: Template


class APIError(MayflyError):
    """The server refused a request, or could not finish it."""

    reason: str
    """The kind of failure, such as "not_found"."""
    status: int | None = None
    """The HTTP status, unless the failure came in the middle of a stream."""
    errno: str | None = None
    """The guest's system error, such as "ENOENT"."""
    request_id: str | None = None
    retry_after: float | None = None
    """The seconds to wait before trying again, if the server said."""


class InvalidError(APIError):
    """The request is malformed, or over a limit."""


class UnauthorizedError(APIError):
    """The API key is missing or wrong."""


class NoCreditError(APIError):
    """The account has run out of credit."""


class ForbiddenError(APIError):
    """That path, port or action is not allowed."""


class NotFoundError(APIError):
    """There is no such sandbox, file or other thing."""


class RequestTimeoutError(APIError):
    """A wait ran out."""


class ConflictError(APIError):
    """A name is in use, or a sandbox is in the wrong state."""


class UnrestorableError(APIError):
    """A saved state is damaged, or from another host."""


class OutputExpiredError(APIError):
    """That part of a process's output is no longer kept."""

    oldest_seq: int


class TooLargeError(APIError):
    """The request's body is over a limit."""


class BusyError(APIError):
    """Too much is in progress. Nothing was done."""


class OverQuotaError(BusyError):
    """It would pass one of the account's quotas. It is not retried."""


class RateLimitedError(BusyError):
    """The account has made too many requests in a minute. Nothing was done."""


class UnavailableError(APIError):
    """The server cannot reach its database, its bucket or a host just now. Try again."""


class NoCapacityError(APIError):
    """The host has no room for another sandbox. Nothing was done."""


class GuestUnreachableError(APIError):
    """The sandbox's VM has died, or does not answer."""


class RegistryError(APIError):
    """An image could not be pulled."""


class DiskFullError(APIError):
    """The sandbox's disk, or the host's, is full."""


BY_REASON: dict[str, type[APIError]] = {
    "invalid": InvalidError,
    "unauthorized": UnauthorizedError,
    "no_credit": NoCreditError,
    "forbidden": ForbiddenError,
    "not_found": NotFoundError,
    "request_timeout": RequestTimeoutError,
    "conflict": ConflictError,
    "unrestorable": UnrestorableError,
    "output_offset_expired": OutputExpiredError,
    "too_large": TooLargeError,
    "busy": BusyError,
    "over_quota": OverQuotaError,
    "rate_limited": RateLimitedError,
    "no_capacity": NoCapacityError,
    "unavailable": UnavailableError,
    "guest_unreachable": GuestUnreachableError,
    "registry": RegistryError,
    "disk_full": DiskFullError,
}


def api_error(failure: dict[str, Any], status: int | None, request_id: str | None) -> APIError:
    """Makes one from an error's envelope, or from a stream's frame."""
    error = BY_REASON.get(failure["reason"], APIError)(failure.get("message") or failure.get("error"))
    error.reason, error.errno = failure["reason"], failure.get("errno")
    error.status, error.request_id = status, request_id
    if isinstance(error, OutputExpiredError):
        error.oldest_seq = failure.get("data", failure)["oldest_available_seq"]
        error.args = (f"that output is no longer kept; go on with after={error.oldest_seq - 1}",)
    return error


def command_error(command: str, result: ExecResult) -> CommandError:
    how = f"exited with {result.exit_code}"
    if result.error:
        how = f"did not start: {result.error}"
    elif result.timed_out:
        how = "timed out"
    elif result.signal:
        how = f"was ended by {result.signal}"
    if result.oom_killed:
        how += ", out of memory"
    error = CommandError(f"{command[:200]!r} {how}\n{(result.stderr or result.stdout)[-2000:]}".rstrip())
    error.result = result
    return error
