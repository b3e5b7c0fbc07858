"""A sandbox's interpreter: it runs code in one namespace, call after call.

Descriptor 3 is a socket to the agent, which sends a 32-bit length and the code. The
answer is "S" once an interrupt would be felt, and then "R", a length and the result as
JSON. The agent itself reads stdout and stderr, so what a child process prints is there too.

It runs on the image's own Python, from 3.8 on, and needs no package.
"""

from __future__ import annotations

import sys

if sys.path[0] == "":  # until the imports are done, so that a file such as token.py cannot break them
    del sys.path[0]

import ast
import binascii
import contextlib
import io
import json
import linecache
import os
import signal
import traceback
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from typing import Any

MAX_TEXT, MAX_FIGURES, MAX_FIGURES_BYTES = map(int, sys.argv[1:])
CO_COROUTINE = 0x80


class Kernel:
    def __init__(self) -> None:
        self.agent = os.fdopen(3, "rb")
        os.set_inheritable(3, False)
        self.pid = os.getpid()
        self.main = types.ModuleType("__main__")
        self.count = 0
        self.flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self.armed = False
        self.loop: Any = None
        self.result: dict[str, Any] = {"figures": []}
        self.room = 0

    def serve(self) -> None:
        signal.signal(signal.SIGINT, self.on_interrupt)
        while header := self.agent.read(4):
            self.run(self.agent.read(int.from_bytes(header, "big")).decode())
            for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
                with contextlib.suppress(Exception):  # the code may have closed or replaced it
                    stream.flush()  # type: ignore[union-attr]
            if os.getpid() != self.pid:  # the code forked, and its child ran on
                os._exit(0)
            answer = json.dumps(self.result).encode()
            self.send(b"R" + len(answer).to_bytes(4, "big") + answer)

    def send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(3, rest) :]

    def on_interrupt(self, *_: object) -> None:
        if self.armed:
            raise KeyboardInterrupt

    def run(self, code: str) -> None:
        self.count += 1
        self.result, self.room = {"execution_count": self.count, "figures": []}, MAX_FIGURES_BYTES
        steps: list[Callable[[], None]] = [lambda: self.evaluate(code), self.take_figures]
        for step in steps:
            try:
                try:
                    signal.signal(signal.SIGINT, self.on_interrupt)  # the code may have set its own
                    self.armed = True
                    step()
                finally:
                    self.armed = False
            except BaseException as error:
                self.armed = False
                self.result.setdefault("error", self.describe(error))

    def evaluate(self, code: str) -> None:
        self.send(b"S")
        name = f"<call {self.count}>"
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        tree: Any = compile(code, name, "exec", ast.PyCF_ONLY_AST | self.flags, dont_inherit=True)
        last = tree.body.pop().value if tree.body and isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
        ending = ast.fix_missing_locations(ast.Expression(last))
        # Both are compiled first, so that a syntax error runs nothing.
        for part in [compile(node, name, mode, self.flags, True) for node, mode in ((tree, "exec"), (ending, "eval"))]:
            value = eval(part, vars(self.main))
            if part.co_flags & CO_COROUTINE:
                value = self.wait_for(value)
        if value is not None:
            vars(self.main)["_"] = value
            self.result["value"] = self.cut(repr(value))
            self.show(value)

    def wait_for(self, coroutine: object) -> object:
        import asyncio

        self.loop = self.loop or asyncio.new_event_loop()
        task = self.loop.create_task(coroutine)
        try:
            return self.loop.run_until_complete(task)
        finally:
            task.cancel()

    def show(self, value: object) -> None:
        """Adds a last value that is a figure or an image."""
        figures = sys.modules.get("matplotlib.figure")
        if figures and isinstance(value, figures.Figure):
            if pyplot := sys.modules.get("matplotlib.pyplot"):
                self.take_figures(but=value)
                pyplot.close(value)
            self.draw(value)
        elif callable(getattr(type(value), "_repr_png_", None)):
            png = value._repr_png_()  # type: ignore[attr-defined]
            if isinstance(png, bytes):
                self.add(png)

    def take_figures(self, but: object = None) -> None:
        """Adds pyplot's open figures, and closes them."""
        pyplot: Any = sys.modules.get("matplotlib.pyplot")
        figures = [pyplot.figure(number) for number in pyplot.get_fignums()] if pyplot else []
        for figure in figures:
            pyplot.close(figure)
        for figure in figures:
            if figure is not but:
                self.draw(figure)

    def draw(self, figure: object) -> None:
        png = io.BytesIO()
        if len(self.result["figures"]) < MAX_FIGURES:
            figure.savefig(png, format="png", bbox_inches="tight")  # type: ignore[attr-defined]
        self.add(png.getvalue())

    def add(self, png: bytes) -> None:
        if len(self.result["figures"]) < MAX_FIGURES and len(png) <= self.room:
            self.room -= len(png)
            self.result["figures"].append({"png_base64": binascii.b2a_base64(png, newline=False).decode()})
        else:
            self.result["truncated"] = True

    def describe(self, error: BaseException) -> dict[str, str]:
        described = traceback.TracebackException.from_exception(error)
        frames = [frame for frame in described.stack if frame.filename != "<string>" or frame.name not in OWN]
        described.stack[:] = frames[next((i for i, f in enumerate(frames) if f.filename.startswith("<call ")), 0) :]
        try:
            message = str(error)
        except Exception:
            message = ""
        text = "".join(described.format())
        return {"name": self.cut(type(error).__name__), "message": self.cut(message), "traceback": self.cut(text)}

    def cut(self, text: str) -> str:
        data = text.encode(errors="replace")
        if len(data) > MAX_TEXT:
            self.result["truncated"] = True
            data = data[: MAX_TEXT // 2] + b"\n[...]\n" + data[-MAX_TEXT // 2 + 7 :]
        return data.decode(errors="ignore")

    def find_spec(self, name: str, path: Sequence[str] | None, _: object = None) -> ModuleSpec | None:
        """As an import hook, makes pyplot's show() hand over its figures, as a notebook's does."""
        if name != "matplotlib.pyplot":
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        if spec is None:
            return None
        load = spec.loader.exec_module

        def load_and_hook(module: types.ModuleType) -> None:
            load(module)
            vars(module)["show"] = lambda *_, **__: self.take_figures()

        spec.loader.exec_module = load_and_hook
        return spec  # type: ignore[no-any-return]


OWN = {*vars(Kernel), "<lambda>", "<listcomp>", "load_and_hook"}


def main() -> None:
    kernel = Kernel()
    own = sys.modules["__main__"]  # kept, since its functions need its globals
    sys.argv, sys.modules["__main__"] = [""], kernel.main
    sys.meta_path.insert(0, kernel)
    sys.path.insert(0, "")
    kernel.serve()
    del own


main()
