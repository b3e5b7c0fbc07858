"""Holds the SDK to api/openapi.json, and its parsers to their properties."""

import ast
import fnmatch
import json
import random
import re
from pathlib import Path

import mayfly_sandbox
import pytest
from mayfly_sandbox import _codec, _errors, _local, _output

TESTS = Path(__file__).parent
PACKAGE = Path(mayfly_sandbox.__file__).parent
API = json.loads((TESTS / "../../../api/openapi.json").read_text())
LEFT_OUT = {
    "sync": "its format is the CLI's own",
    "shell": "spawn(pty=True) does the same",
    **dict.fromkeys(["list-hosts", "drain-host", "undrain-host", "remove-host"], "hosts are for `mayfly admin host`"),
    "shell-ws": "it is for browsers",
    "scrape": "it is for Prometheus",
}


def nodes(paths):
    return [node for path in paths for node in ast.walk(ast.parse(path.read_text()))]


def test_every_operation_is_called_or_left_out_for_a_reason():
    called = set()
    for node in nodes([*PACKAGE.glob("_async/*.py"), PACKAGE / "_scopes.py"]):
        if isinstance(node, ast.Call):
            called |= {arg.value for arg in node.args[:2] if isinstance(arg, ast.Constant)}
    operations = {operation["operationId"] for path in API["paths"].values() for operation in path.values()}
    assert operations - called == LEFT_OUT.keys()


def test_every_public_method_has_a_test():
    used = {node.attr for node in nodes(TESTS.glob("test_*.py")) if isinstance(node, ast.Attribute)}
    public = {
        method.name
        for node in nodes(PACKAGE.glob("_sync/*.py"))
        if isinstance(node, ast.ClassDef) and node.name not in ("Transport", "Frames")
        for method in node.body
        if isinstance(method, ast.FunctionDef) and not method.name.startswith("_")
    }
    assert public - used == set()


def test_every_reason_has_its_class():
    reasons = set(API["components"]["schemas"]["Failure"]["properties"]["reason"]["enum"])
    plain = {"internal", "not_implemented", "method_not_allowed", "not_json", "preparing"}
    assert reasons == _errors.BY_REASON.keys() | plain
    assert {cls.__name__ for cls in _errors.BY_REASON.values()} <= set(mayfly_sandbox.__all__)


def split(data, source):
    cuts = sorted(source.choices(range(len(data) + 1), k=source.randrange(8)))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def test_frames_are_the_same_however_they_are_split():
    source = random.Random(1)
    for _ in range(500):
        frames = [{"a": "".join(source.choices('a€\n\r"\u2028\x85😀', k=5))} for _ in range(source.randrange(4))]
        data = b"".join(_codec.to_json(frame) + b"\n" for frame in frames)
        lines = _codec.Lines()
        assert [frame for piece in split(data, source) for frame in lines.feed(piece)] == frames


def test_text_is_the_same_however_it_is_split():
    source = random.Random(2)
    for _ in range(500):
        data = bytes(source.choices("a€😀".encode() + b"\xff", k=12))
        chunker = _output.Chunker()
        chunks = [chunker.chunk("stdout", piece) for piece in split(data, source)] + chunker.rest()
        assert "".join(chunk.text for chunk in chunks) == data.decode(errors="replace")


def test_the_cap_does_not_split_a_character():
    assert _output.ExecResult(exit_code=0, stdout_bytes="€€".encode()[:5], truncated=True).stdout == "€"


def test_seconds():
    assert [_codec.millis("t", seconds) for seconds in (None, 1e-9, 0.0015, 1.1, 3)] == [None, 1, 2, 1100, 3000]
    for seconds in (0, -1, float("nan"), float("inf")):
        with pytest.raises(ValueError, match="above 0"):
            _codec.millis("t", seconds)


def matches(pattern, name):
    """A pattern's parts against a name's, or those of a directory that it is in."""
    if pattern[:1] == ["**"]:
        return any(matches(pattern[1:], name[skip:]) for skip in range(len(name)))
    return not pattern or (bool(name) and fnmatch.fnmatchcase(name[0], pattern[0]) and matches(pattern[1:], name[1:]))


def test_dockerignore_against_a_plain_model(tmp_path):
    for directory in ("a/a", "a/b.c", "ab/a"):
        (tmp_path / directory).mkdir(parents=True)
        (tmp_path / directory / "b").touch()
    names = list(_local.walk(tmp_path, _local.Ignore()))
    assert len(names) == 8
    source = random.Random(3)
    for _ in range(500):
        parts = ["a", "b", "*", "a*", "?", "*.c", "[ab]", "[a-c]b", "**"]
        rules = [(source.random() < 0.6, source.choices(parts, k=source.randint(1, 3))) for _ in range(3)]
        lines = [("" if out else "!") + source.choice(["", "/", "./"]) + "/".join(rule) for out, rule in rules]
        kept = [n for n in names if not [False, *(out for out, rule in rules if matches(rule, n.split("/")))][-1]]
        assert list(_local.walk(tmp_path, _local.Ignore(["# *", "", *lines]))) == kept, lines


def test_a_malformed_dockerignore():
    with pytest.raises(ValueError, match=re.escape("'[z-a]'")):
        _local.Ignore(["[z-a]"])
