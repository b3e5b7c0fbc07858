"""Reads durations such as 1h30m."""

import re

SECONDS = {"h": 3600, "m": 60, "s": 1}


def seconds(text: str) -> int:
    if not re.fullmatch(r"(\d+[hms])+", text):
        raise ValueError(f"not a duration: {text!r}")
    total = 0
    for count, unit in re.findall(r"(\d+)([hms])", text):
        total = int(count) * SECONDS[unit]
    return total
