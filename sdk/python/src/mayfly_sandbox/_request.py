"""A call to the API, and when it may be sent again."""

import os
import random
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from ._endpoint import header_value
from ._errors import APIError, MayflyError
from ._routes import ROUTES

MAX_BACKOFF = 30.0


@dataclass
class Request:
    operation: str
    """Its id in the OpenAPI file."""
    ids: tuple[str, ...] = ()
    query: Mapping[str, Any] = field(default_factory=dict)
    json: Mapping[str, Any] | None = None
    content: Any = None
    headers: Mapping[str, str] = field(default_factory=dict)
    idempotent: bool = False
    """It may be sent again even if the server may have acted on it. That always holds for a GET."""
    queued: bool = False
    """A full queue is waited out, however long that takes."""
    timeout: float | None = None

    @property
    def method(self) -> str:
        return ROUTES[self.operation][0]

    @property
    def target(self) -> str:
        # An id that is empty, or only dots, would name another route.
        path = ROUTES[self.operation][1].format(*(quote(id, safe="") if id.strip(".") else "-" for id in self.ids))
        query = {k: str(v).lower() if isinstance(v, bool) else v for k, v in self.query.items() if v is not None}
        return f"{path}?{urlencode(query)}" if query else path


def keyed(operation: str, ids: tuple[str, ...], body: Mapping[str, Any], key: str | None) -> Request:
    key = str(uuid.uuid4()) if key is None else header_value("idempotency_key", key)
    return Request(operation, ids, json=body, headers={"Idempotency-Key": key}, idempotent=True)


def backoff(failures: int) -> float:
    return min(MAX_BACKOFF, 0.25 * 2.0 ** min(failures, 10)) * (0.75 + random.SystemRandom().random() / 2)


class Retries:
    """Decides whether one request is sent again, and when."""

    def __init__(self, request: Request, most: int) -> None:
        self._request, self._most, self._failures = request, most, 0

    def delay(self, error: MayflyError) -> float | None:
        """How long to wait before the next attempt, or None if there must not be one."""
        request = self._request
        is_file = isinstance(request.content, os.PathLike) and os.path.isfile(request.content)
        if not (is_file or isinstance(request.content, bytes | str | None)):
            return None  # some of it may have been read
        asked = min(MAX_BACKOFF, error.retry_after or 0) if isinstance(error, APIError) else 0
        if not isinstance(error, APIError):
            safe = never_sent(error.__cause__) or request.idempotent or request.method == "GET"
        elif error.reason == "preparing":
            return 0.05  # the server has done the waiting
        elif error.reason == "busy" and request.queued:
            return max(asked, 1)
        elif error.reason == "rate_limited" and self._most > 0:
            return asked + backoff(0)  # whose jitter spreads those that wait
        else:
            safe = error.status in (429, 503) and error.reason != "over_quota"
        if not safe or self._failures >= self._most:
            return None
        self._failures += 1
        return max(asked, backoff(self._failures - 1))


def never_sent(cause: BaseException | None) -> bool:
    return isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)
