"""Requests, their retries and their answers. It is beneath httpx's client, so no redirect is ever followed."""

import json
import math
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial
from typing import IO, Any, TypeVar

import httpx

from .._async_io import blocking, sleep, upload
from .._codec import Lines, decode, to_json
from .._endpoint import Endpoint
from .._errors import APIError, MayflyConnectionError, MayflyError, api_error
from .._local import LocalPath, saving
from .._request import Request, Retries, never_sent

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


class AsyncFrames:
    """An answer in NDJSON. Its reader stops at the last frame, so to reach its end is an error."""

    def __init__(self, response: httpx.Response) -> None:
        self.headers = response.headers
        self._data, self._lines = response.aiter_bytes(), Lines()
        self._frames: deque[dict[str, Any]] = deque()

    async def read(self) -> dict[str, Any]:
        while not self._frames:
            with unbroken():
                data = await anext(self._data, None)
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

    async def drain(self) -> None:
        """Lets the connection be used again."""
        try:
            async for _ in self._data:
                pass
        except httpx.RequestError:
            pass


class AsyncTransport:
    def __init__(self, endpoint: Endpoint, max_retries: int, on_wait: Callable[[str], object] | None = None) -> None:
        self.endpoint, self.max_retries, self.on_wait = endpoint, max_retries, on_wait
        self._http = httpx.AsyncHTTPTransport(**endpoint.options)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def call(self, request: Request) -> Any:
        """Returns the data in the answer's envelope."""
        return await self._send(request, self._data)

    async def fetch(self, cls: type[T], request: Request) -> T:
        return decode(cls, await self.call(request))

    async def pages(self, cls: type[T], request: Request, limit: int | None = None) -> list[T]:
        # A guest says how long its listings are, so they need a bound.
        most = MAX_LISTED + 1 if limit is None else limit
        items: list[T] = []
        while len(items) < most:
            paging = {"offset": len(items), "limit": min(most - len(items), 10_000)}
            page = await self.call(replace(request, query={**request.query, **paging}))
            items += [decode(cls, item) for item in page["data"]]
            if not page["data"] or len(items) >= page["pagination"]["total"]:
                break
        if limit is None and len(items) > MAX_LISTED:
            raise MayflyError(f"there are more than {MAX_LISTED} entries; list them with a command, or give a limit")
        return items

    async def feed(self, cls: type[T], request: Request, limit: int | None) -> AsyncGenerator[T, None]:
        """Asks for each part only once the one before has been used up."""
        cursor, left = None, math.inf if limit is None else limit
        while left > 0:
            paging = {"cursor": cursor, "limit": min(left, FEED_PART)}
            part = await self.call(replace(request, query={**request.query, **paging}))
            for item in part["data"]:
                yield decode(cls, item)
            left -= len(part["data"])
            if not (cursor := part.get("next")):
                break

    async def chunks(self, request: Request) -> AsyncGenerator[bytes, None]:
        async with self.open(request) as response:
            with unbroken():
                async for data in response.aiter_bytes():
                    yield data

    async def save(self, request: Request, destination: LocalPath | IO[bytes]) -> None:
        with saving(destination) as file:
            async with aclosing(self.chunks(request)) as pieces:
                async for data in pieces:
                    await blocking(partial(file.write, data))

    @asynccontextmanager
    async def open(self, request: Request) -> AsyncIterator[httpx.Response]:
        """Gives an answer whose body is still to be read. Leaving hangs up."""
        response = await self._send(request, self._unread)
        try:
            yield response
        finally:
            await response.aclose()

    async def _send(self, request: Request, read: Callable[[httpx.Response], Awaitable[T]]) -> T:
        body = None if request.json is None else to_json(request.json)
        retries = Retries(request, self.max_retries)
        while True:
            try:
                response = await self._attempt(request, body)
                # /readyz says "no" with a 503.
                unready = request.operation == "ready" and response.status_code == 503
                if not (response.is_success or response.status_code == 101 or unready):
                    raise await self._refusal(response)
                return await read(response)
            except MayflyError as error:
                if (delay := retries.delay(error)) is None:
                    raise
                if self.on_wait:
                    self.on_wait(str(error))
            await sleep(delay)

    async def _attempt(self, request: Request, body: bytes | None) -> httpx.Response:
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
                return await upload(self._http, self.endpoint.options, outgoing, request.content)
            return await self._http.handle_async_request(outgoing(body))
        except httpx.RequestError as error:
            message = (
                f"the server went away before it answered ({error!r}); "
                "the call may or may not have happened, so look before you repeat it"
            )
            if never_sent(error):
                message = f"cannot reach {self.endpoint.name} ({str(error) or 'no answer'}); {self.endpoint.remedy}"
            raise MayflyConnectionError(message) from error

    async def _unread(self, response: httpx.Response) -> httpx.Response:
        return response

    async def _data(self, response: httpx.Response) -> Any:
        return (await self._envelope(response, "data"))["data"]

    async def _refusal(self, response: httpx.Response) -> APIError:
        failure = await self._envelope(response, "reason")
        error = api_error(failure, response.status_code, response.headers.get("X-Request-Id"))
        if (seconds := response.headers.get("Retry-After", "")).isdecimal():
            error.retry_after = float(seconds)
        return error

    async def _envelope(self, response: httpx.Response, key: str) -> dict[str, Any]:
        body = bytearray()
        try:
            with unbroken():
                async for data in response.aiter_bytes():
                    body += data
                    if not response.is_success and len(body) > MAX_ERROR_BYTES:
                        break
            envelope = json.loads(body)
            if isinstance(envelope, dict) and key in envelope:
                return envelope
        except ValueError:
            pass
        finally:
            await response.aclose()
        raise MayflyConnectionError(
            f"the answer is not Mayfly's: {self.endpoint.name} said {response.status_code} {response.reason_phrase}; "
            "check the URL, and any proxy on the way"
        )
