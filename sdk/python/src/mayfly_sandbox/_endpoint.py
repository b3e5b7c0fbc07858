"""Where the server is, and how to reach it."""

import copy
import ipaddress
import os
import socket
import ssl
import sys
import urllib.request
import weakref
from typing import Any

import httpx

DEFAULT_URL = "http://127.0.0.1:7780"
MAX_SOCKET_PATH = 103
NO_SSH = (
    "only the command line and the Go SDK take an ssh:// URL; run "
    "`ssh -N -L DIR/mayfly.sock:/var/lib/mayfly/mayfly.sock HOST`, and set MAYFLY_DATA_DIR=DIR in place of MAYFLY_URL"
)
# Calls have no time limit, so it is TCP that notices a host that has gone.
KEEPALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
    (socket.IPPROTO_TCP, getattr(socket, name), 15)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPINTVL")
    if hasattr(socket, name)
]


class _Held:
    """Lasts as long as an endpoint, or any copy of it."""


class Endpoint:
    def __init__(self, url: str | None, api_key: str | None, ssl_context: ssl.SSLContext | None) -> None:
        url = url or os.environ.get("MAYFLY_URL")
        key = (api_key or os.environ.get("MAYFLY_API_KEY", "")).strip()
        self.headers = {"User-Agent": "mayfly-sandbox-python"}
        if key:
            self.headers["X-Api-Key"] = header_value("the API key", key)
        # Loading the system's certificates is slow, so plain HTTP has a context that trusts none.
        self.options: dict[str, Any] = {
            "limits": httpx.Limits(max_connections=None, max_keepalive_connections=64),
            "verify": ssl_context or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        }
        if not url and not key:
            self.url = "http://mayfly"
            self.name = os.path.join(os.environ.get("MAYFLY_DATA_DIR") or "/var/lib/mayfly", "mayfly.sock")
            self.remedy = (
                "start `sudo mayfly serve` and run as root or in the group mayfly, or set MAYFLY_URL and MAYFLY_API_KEY"
            )
            self.options["uds"] = self._short_path(self.name)
            return
        parsed = _parse(url or DEFAULT_URL)
        self.url = self.name = str(parsed).rstrip("/")
        self.remedy = "check the URL, and that `mayfly serve` is running"
        self.options |= {"proxy": _proxy(parsed), "socket_options": KEEPALIVE}
        if parsed.scheme == "https":
            self.options["verify"] = ssl_context or httpx.create_ssl_context()

    def acting_for(self, account: str) -> "Endpoint":
        other = copy.copy(self)
        other.headers = self.headers | {"X-Act-As": header_value("the account", account)}
        return other

    def _short_path(self, path: str) -> str:
        if sys.platform != "linux" or len(os.fsencode(path)) <= MAX_SOCKET_PATH:
            return path
        try:
            directory = os.open(os.path.dirname(path), os.O_PATH)
        except OSError:
            return path  # the first call reports it
        self._held = _Held()
        weakref.finalize(self._held, os.close, directory)
        return f"/proc/self/fd/{directory}/mayfly.sock"


def header_value(what: str, value: str) -> str:
    if not (value.isascii() and value.isprintable() and value and value == value.strip()):
        raise ValueError(f"{what} must be printable ASCII, with no space at either end")
    return value


def _parse(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url)
        if parsed.scheme == "ssh":
            raise ValueError(NO_SSH)
        if parsed.userinfo:
            raise ValueError("a server's URL cannot have a user or a password; give the key as api_key")
        if parsed.scheme in ("http", "https") and parsed.host and not (parsed.query or parsed.fragment):
            return parsed
    except httpx.InvalidURL:
        pass
    raise ValueError(f"{url!r} is not a server's URL; it should look like {DEFAULT_URL}")


def _proxy(url: httpx.URL) -> str | None:
    """The environment's, which could not reach this machine's loopback."""
    try:
        local = ipaddress.ip_address(url.host).is_loopback
    except ValueError:
        local = url.host == "localhost"
    proxy = urllib.request.getproxies().get(url.scheme)
    if local or not proxy or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
