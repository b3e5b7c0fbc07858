# Generated from ../_async/transport.py by `make generate-python`. DO NOT EDIT.
"""Requests, their retries and their answers. It is beneath httpx's client, so no redirect is ever followed."""

import json
import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import IO, Any, TypeVar

import httpx

from .._codec import Lines, decode, to_json
from .._endpoint import Endpoint
from .._errors import APIError, MayflyConnectionError, MayflyError, api_error
from .._local import LocalPath, saving
from .._request import Request, Retries, never_sent
from .._sync_io import blocking, sleep, upload

T = TypeVar("T")

CONNECT_SECONDS = 10
MAX_ERROR_BYTES = 1 << 20
MAX_LISTED = 1_000_000
FEED_PART = 200


@contextmanager
def unbroken() -> Iterator[None]:
    try:
        yield
    except httpx.RequestError as error:
        raise MayflyConnectionError(f"the connection to the server broke: {error!r}") from error


class Frames:
    """An answer in NDJSON. Its reader stops at the last frame, so to reach its end is an error."""

    def __init__(self, response: httpx.Response) -> None:
        self.headers = response.headers
        self._data, self._lines = response.iter_bytes(), Lines()
        self._frames: deque[dict[str, Any]] = deque()

    def read(self) -> dict[str, Any]:
        while not self._frames:
            with unbroken():
                data = next(self._data, None)
            if data is None:
                raise MayflyConnectionError("the server's answer ended before its last frame")
            try:
                self._frames += self._lines.feed(data)
            except ValueError:
                raise MayflyConnectionError("the answer is not Mayfly's; check any proxy on the way") from None
        frame = self._frames.popleft()
        if "reason" in frame:
            raise api_error(frame, None, self.headers.get("X-Request-Id"))
        return frame

    def drain(self) -> None:
        """Lets the connection be used again."""
        try:
            for _ in self._data:
                pass
        except httpx.RequestError:
            pass


class Transport:
    def __init__(self, endpoint: Endpoint, max_retries: int, on_wait: Callable[[str], object] | None = None) -> None:
        self.endpoint, self.max_retries, self.on_wait = endpoint, max_retries, on_wait
        self._http = httpx.HTTPTransport(**endpoint.options)

    def close(self) -> None:
        self._http.close()

    def call(self, request: Request) -> Any:
        """Returns the data in the answer's envelope."""
        return self._send(request, self._data)

    def fetch(self, cls: type[T], request: Request) -> T:
        return decode(cls, self.call(request))

    def pages(self, cls: type[T], request: Request, limit: int | None = None) -> list[T]:
        # A guest says how long its listings are, so they need a bound.
        most = MAX_LISTED + 1 if limit is None else limit
        items: list[T] = []
        while len(items) < most:
            paging = {"offset": len(items), "limit": min(most - len(items), 10_000)}
            page = self.call(replace(request, query={**request.query, **paging}))
            items += [decode(cls, item) for item in page["data"]]
            if not page["data"] or len(items) >= page["pagination"]["total"]:
                break
        if limit is None and len(items) > MAX_LISTED:
            raise MayflyError(f"there are more than {MAX_LISTED} entries; list them with a command, or give a limit")
        return items

    def feed(self, cls: type[T], request: Request, limit: int | None) -> Generator[T, None, None]:
        """Asks for each part only once the one before has been used up."""
        cursor, left = None, math.inf if limit is None else limit
        while left > 0:
            paging = {"cursor": cursor, "limit": min(left, FEED_PART)}
            part = self.call(replace(request, query={**request.query, **paging}))
            for item in part["data"]:
                yield decode(cls, item)
            left -= len(part["data"])
            if not (cursor := part.get("next")):
                break

    def chunks(self, request: Request) -> Generator[bytes, None, None]:
        with self.open(request) as response:
            with unbroken():
                for data in response.iter_bytes():
                    yield data

    def save(self, request: Request, destination: LocalPath | IO[bytes]) -> None:
        with saving(destination) as file:
            with closing(self.chunks(request)) as pieces:
                for data in pieces:
                    blocking(partial(file.write, data))

    @contextmanager
    def open(self, request: Request) -> Iterator[httpx.Response]:
        """Gives an answer whose body is still to be read. Leaving hangs up."""
        response = self._send(request, self._unread)
        try:
            yield response
        finally:
            response.close()

    def _send(self, request: Request, read: Callable[[httpx.Response], T]) -> T:
        body = None if request.json is None else to_json(request.json)
        retries = Retries(request, self.max_retries)
        while True:
            try:
                response = self._attempt(request, body)
                # /readyz says "no" with a 503.
                unready = request.operation == "ready" and response.status_code == 503
                if not (response.is_success or response.status_code == 101 or unready):
                    raise self._refusal(response)
                return read(response)
            except MayflyError as error:
                if (delay := retries.delay(error)) is None:
                    raise
                if self.on_wait:
                    self.on_wait(str(error))
            sleep(delay)

    def _attempt(self, request: Request, body: bytes | None) -> httpx.Response:
        headers = {**self.endpoint.headers, **request.headers, "Prefer": "wait=1" if self.on_wait else "wait=20"}
        if body is not None:
            headers["Content-Type"] = "application/json"
        elif request.content is not None:
            headers["Content-Type"] = "application/octet-stream"
        url = self.endpoint.url + request.target
        timeout = httpx.Timeout(request.timeout, connect=CONNECT_SECONDS).as_dict()

        def outgoing(content: bytes | Iterable[bytes] | None) -> httpx.Request:
            return httpx.Request(request.method, url, headers=headers, content=content, extensions={"timeout": timeout})

        try:
            if request.content is not None:
                return upload(self._http, self.endpoint.options, outgoing, request.content)
            return self._http.handle_request(outgoing(body))
        except httpx.RequestError as error:
            message = (
                f"the server went away before it answered ({error!r}); "
                "the call may or may not have happened, so look before you repeat it"
            )
            if never_sent(error):
                message = f"cannot reach {self.endpoint.name} ({str(error) or 'no answer'}); {self.endpoint.remedy}"
            raise MayflyConnectionError(message) from error

    def _unread(self, response: httpx.Response) -> httpx.Response:
        return response

    def _data(self, response: httpx.Response) -> Any:
        return (self._envelope(response, "data"))["data"]

    def _refusal(self, response: httpx.Response) -> APIError:
        failure = self._envelope(response, "reason")
        error = api_error(failure, response.status_code, response.headers.get("X-Request-Id"))
        if (seconds := response.headers.get("Retry-After", "")).isdecimal():
            error.retry_after = float(seconds)
        return error

    def _envelope(self, response: httpx.Response, key: str) -> dict[str, Any]:
        body = bytearray()
        try:
            with unbroken():
                for data in response.iter_bytes():
                    body += data
                    if not response.is_success and len(body) > MAX_ERROR_BYTES:
                        break
            envelope = json.loads(body)
            if isinstance(envelope, dict) and key in envelope:
                return envelope
        except ValueError:
            pass
        finally:
            response.close()
        raise MayflyConnectionError(
            f"the answer is not Mayfly's: {self.endpoint.name} said {response.status_code} {response.reason_phrase}; "
            "check the URL, and any proxy on the way"
        )
