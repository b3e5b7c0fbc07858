"""Turns the classes of types.py into the API's JSON, and back."""

import base64
import dataclasses
import difflib
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, timezone
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from typing_extensions import Required, get_type_hints, is_typeddict

T = TypeVar("T")
Moment = datetime | date | str


def _unwrap(hint: Any) -> tuple[Any, str | None]:
    """Returns the bare type, and the field's name on the wire if the hint gives one."""
    if get_origin(hint) in (Union, UnionType, Required):
        return _unwrap(next(arg for arg in get_args(hint) if arg is not NoneType))
    return (get_args(hint)[0], get_args(hint)[1]) if get_origin(hint) is Annotated else (hint, None)


@cache
def _fields(cls: type) -> dict[str, tuple[Any, str | None]]:
    return {name: _unwrap(hint) for name, hint in get_type_hints(cls, include_extras=True).items()}


def decode(cls: type[T], data: Mapping[str, Any]) -> T:
    """Leaves out the fields that only a newer server knows."""
    values = {}
    for name, (hint, wire) in _fields(cls).items():  # type: ignore[arg-type]
        if (wire or name) in data:
            values[name] = _decode_value(hint, wire or "", data[wire or name])
    return cls(**values)


def _decode_value(hint: Any, wire: str, value: Any) -> Any:
    if get_origin(hint) is list:
        return [_decode_value(get_args(hint)[0], "", item) for item in value or []]
    if value is None:
        return None
    if get_origin(hint) is dict:
        return {key: _decode_value(get_args(hint)[1], "", item) for key, item in value.items()}
    if wire.endswith("_ms"):
        return value / 1000
    if wire.endswith("_base64"):
        return base64.b64decode(value)
    if wire == "mode":
        return int(value, 8)
    if hint is datetime:
        return datetime.fromisoformat(value.replace("Z", "+00:00"))
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return decode(hint, value)
    return value


def encode(cls: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """Refuses a key that cls lacks, since the server would ignore some. None is the same as absent."""
    if not isinstance(given, Mapping):
        raise TypeError(f"a {cls.__name__} is a dict, not {type(given).__name__}")
    fields, body = _fields(cls), {}
    for name, value in given.items():
        if name not in fields:
            close = difflib.get_close_matches(str(name), fields, n=1)
            remedy = f"did you mean {close[0]!r}?" if close else f"it has {', '.join(fields)}"
            raise TypeError(f"{cls.__name__} has no {name!r}; {remedy}")
        hint, wire = fields[name]
        if value is not None:
            body[wire or name] = millis(name, value) if wire else _encode_value(hint, name, value)
    return body


def _encode_value(hint: Any, name: str, value: Any) -> Any:
    if get_origin(hint) is Sequence:
        return [_encode_value(get_args(hint)[0], name, item) for item in listed(name, value)]
    if is_typeddict(hint):
        return encode(hint, value)
    return dict(value) if isinstance(value, Mapping) else value


def listed(name: str, items: Iterable[T]) -> list[T]:
    """Refuses a lone string or dict, which would be taken apart."""
    if isinstance(items, str | bytes | Mapping):
        raise TypeError(f"{name} must be a list, not {type(items).__name__}; put it in brackets")
    return list(items)


def millis(name: str, seconds: float | None) -> int | None:
    """Rounds up, since the server takes 0 to mean its default."""
    if seconds is None:
        return None
    if not 0 < seconds < math.inf:
        raise ValueError(f"{name} must be a number of seconds above 0, or None for the default")
    return max(1, math.ceil(round(seconds * 1000, 3)))


def period(from_: Moment | None, to: Moment | None) -> dict[str, str | None]:
    """A datetime with no zone is in local time, as elsewhere in Python. A date is UTC's."""

    def text(moment: Moment | None) -> str | None:
        if isinstance(moment, datetime):
            moment = moment.astimezone(timezone.utc)
        return moment.isoformat() if isinstance(moment, date) else moment

    return {"from": text(from_), "to": text(to)}


def to_bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data


def to_json(body: Mapping[str, Any]) -> bytes:
    present = {key: value for key, value in body.items() if value is not None}
    try:
        return json.dumps(present, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
    except UnicodeEncodeError as error:
        near = error.object[max(0, error.start - 20) : error.end]
        raise ValueError(f"{near!r} is not valid Unicode; pass binary data as stdin or as a file") from None


class Lines:
    """Parses NDJSON. Only a newline ends a line, though str.splitlines knows others that JSON may hold."""

    def __init__(self) -> None:
        self._begun: list[bytes] = []

    def feed(self, data: bytes) -> list[Any]:
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0], self._begun = b"".join([*self._begun, lines[0]]), []
        self._begun.append(rest)
        return [json.loads(line) for line in lines if line.strip()]
