"""When EvalPlus counts two outputs as the same. This runs in the guest, as a reference's checker."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from typing import Any

Value = Any  # whatever a task's function takes or returns

# Each problem sets these. MBPP_TASK is 0 for one that is not MBPP's.
MBPP_TASK, FUNCTION, tolerance = 0, "", 0.0

UNORDERED = (
    "Diff common_in_nested_lists extract_singly find_char_long "
    "find_dissimilar intersection_array larg_nnum similar_elements"
)
RETURN_A_MATCH = "check_str text_match_three text_starta_endb"


def kept(value: Value) -> Value:
    return value


def rows(value: Value) -> Value:
    return [tuple(row) for row in value]


def nested(value: Value) -> Value:
    return tuple(map(nested, value)) if isinstance(value, list) else value


# JSON has no tuples, sets or complex numbers. These restore MBPP's, argument by argument; the last does the rest too.
TYPES: dict[str, list[Callable[[Value], Value]]] = {
    "2 116 132 143 222 261 273 394 399 421 424 429 470 560 579 596 616 630 726 740 744 809": [tuple],
    "63 64 70 94 120 237 272 299 400 409 417 438 473 614 780": [rows],
    "75 413 444 753": [rows, kept],
    "106 750": [kept, tuple],
    "115": [lambda value: [set(item) if item and isinstance(item, list) else {} for item in value]],
    "124": [float, complex],
    "250 307 405 446 617 720 763 808": [tuple, kept],
    "252": [complex],
    "259 401 445": [lambda value: tuple(rows(value))],
    "278": [lambda value: tuple(tuple(item) if isinstance(item, list) else item for item in value)],
    "580 615 791": [nested],
    "722": [lambda value: {key: tuple(item) for key, item in value.items()}, kept],
}
TYPES_BY_TASK = {int(task): types for tasks, types in TYPES.items() for task in tasks.split()}


def arguments(given: list[Value]) -> list[Value]:
    types = TYPES_BY_TASK.get(MBPP_TASK)
    return [types[min(i, len(types) - 1)](value) for i, value in enumerate(given)] if types else given


def expected(output: Value) -> Value:
    return output is not None if MBPP_TASK and FUNCTION in RETURN_A_MATCH.split() else output


def pyramid_area(edge: float, height: float) -> int:
    return round(edge**2 + 2 * edge * math.sqrt(edge**2 / 4 + height**2))


def padded_distance(first: int, second: int) -> int:
    width = max(len(str(first)), len(str(second)))
    return sum(abs(int(a) - int(b)) for a, b in zip(str(first).zfill(width), str(second).zfill(width)))  # noqa: B905


def equal(output: Value, wanted: Value, given: list[Value]) -> Value:
    """Some of MBPP's descriptions allow more than one answer."""
    exactly = output == wanted
    if not MBPP_TASK:
        return exactly
    if FUNCTION in UNORDERED.split():
        return set(output) == set(wanted)
    if FUNCTION in RETURN_A_MATCH.split():
        return wanted == (output if isinstance(output, bool) else output is not None)
    return (
        exactly
        or FUNCTION == "are_equivalent"
        or (FUNCTION == "sum_div" and output == 0)
        or (FUNCTION == "surface_Area" and abs(output - pyramid_area(*given)) <= tolerance)
        or (FUNCTION == "digit_distance_nums" and output == padded_distance(*given))
    )


def close(output: Value, wanted: Value) -> bool:
    """As numpy's allclose, which takes only numbers of a machine's size."""
    if isinstance(wanted, (list, tuple)):
        return isinstance(output, (list, tuple)) and len(output) == len(wanted) and all(map(close, output, wanted))
    if any(isinstance(value, int) and not -(2**63) <= value < 2**64 for value in (output, wanted)):
        return False
    try:
        allowed = tolerance + 1e-7 * abs(wanted)
        return bool(abs(output - wanted) <= allowed if cmath.isfinite(wanted) else output == wanted)
    except TypeError:
        return False


def same(output: Value, wanted: Value, given: list[Value]) -> bool:
    global tolerance
    if not MBPP_TASK and FUNCTION == "find_zero":  # any root will do
        value = sum(factor * math.pow(output, power) for power, factor in enumerate(given[0]))
        return bool(abs(value) <= tolerance or output == wanted)  # the canonical one is not always so near
    exactly = equal(output, wanted, given)
    items = wanted if isinstance(wanted, (list, tuple)) else [wanted]
    if not tolerance and items and all(isinstance(item, float) for item in items):
        tolerance = 1e-6  # and it stays so for the calls that follow
    return bool(exactly or (tolerance and type(output) is type(wanted) and close(output, wanted)))
