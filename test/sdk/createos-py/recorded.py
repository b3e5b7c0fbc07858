"""Finds the published CreateOS client's public methods, and records those that the suite calls."""

import functools
import importlib
import inspect
import pkgutil
import re
import sys
from pathlib import Path

import createos

# What docs/compatibility.md calls an instance of each class.
LABELS = {
    "Client": "client",
    "TemplatesService": "client.templates",
    "NetworksService": "client.networks",
    "DisksService": "client.disks",
    "SandboxInstance": "sandbox",
    "FilesService": "sandbox.files",
    "ProcessesService": "sandbox.processes",
    "ComputerService": "sandbox.computer",
    "MouseService": "sandbox.computer.mouse",
    "KeyboardService": "sandbox.computer.keyboard",
    "WindowsService": "sandbox.computer.windows",
    "ScreensService": "sandbox.computer.screens",
    "BinaryStream": "download",
    "NDJSONStream": "stream",
    "ProcessStream": "stream",
    "Model": "model",
    "TemplateLogEvent": "model",
}

methods = set()
called = set()


def recording(name, original):
    methods.add(name)

    @functools.wraps(original)
    def wrapper(*args, **kwargs):
        # A call that the client makes of itself does not count.
        if not sys._getframe(1).f_globals["__name__"].startswith("createos"):
            called.add(name)
        return original(*args, **kwargs)

    return wrapper


def record(label, holder):
    for name, member in list(vars(holder).items()):
        if name.startswith("_"):
            continue
        if isinstance(member, property):
            setattr(holder, name, property(recording(f"{label}.{name}", member.fget)))
        elif isinstance(member, (classmethod, staticmethod)):
            setattr(holder, name, type(member)(recording(f"{label}.{name}", member.__func__)))
        elif inspect.isfunction(member):
            setattr(holder, name, recording(f"{label}.{name}", member))


record("module", createos)
for found in pkgutil.iter_modules(createos.__path__, "createos."):
    if found.name != "createos._transport":  # no public method returns anything of it
        for name, kind in inspect.getmembers(importlib.import_module(found.name), inspect.isclass):
            if (kind.__module__, kind.__name__) == (found.name, name):
                record(LABELS.get(name, name), kind)

ROW = re.compile(r"^\| `?([\w.]+)`? \|[^|]*\|([^|]*)\| (supported|differs|unsupported|local)\b", re.MULTILINE)
PAGE = (Path(__file__).parents[3] / "docs/compatibility.md").read_text(encoding="utf-8")
# Pairs of a method and its state.
listed = [(f"{on}.{name}", state) for on, names, state in ROW.findall(PAGE) for name in re.findall(r"`(\w+)`", names)]


def listed_as(wanted):
    return [name for name, state in listed if state == wanted]
