import os

import eqvps
import pytest
from support import refused, sh, until

MIB = 1 << 20


def test_run(sb):
    result = sb.run("import os; print(os.environ['MODE'], '€' * 100000)", env={"MODE": "test"}, timeout=55)
    assert (result.ok, result.stdout, result.truncated) == (True, "test " + "€" * 100000 + "\n", False)
    assert result.duration_ms > 0
    result = sb.run("echo $((6 * 7))\ncat\necho no >&2; exit 3", language="bash")
    assert (result.ok, result.exit_code, result.stdout, result.stderr) == (False, 3, "42\n", "no\n")


def test_the_default_image_has_no_node(sb):
    result = sb.run("console.log(1)", language="node")
    assert (result.exit_code, result.stderr) == (127, "node: command not found\n")


def test_exec(sb):
    result = sb.exec('shopt -q login_shell && echo "$UID $PWD $MODE $TOKEN"')
    assert result.stdout == "0 /root prod a secret's $value\n"
    assert sh(sb, "pwd; cat", cwd="/tmp", stdin="é\0").stdout == "/tmp\né\0"
    assert sb.exec(["printf", "%s|", "a b", "$(id)", "", "*"]).stdout == "a b|$(id)||*|"
    assert sh(sb, "kill -9 $$").exit_code == 137
    assert sb.exec(["/etc/passwd"]).exit_code == 126


def test_a_timeout_kills_the_tree(sb):
    result = sh(sb, "setsid sleep 771 & sleep 771; echo late", timeout=1)
    assert (result.timed_out, result.ok, result.exit_code, result.stdout) == (True, False, None, "")
    assert sb.exec(["pgrep", "-f", "sleep 771"]).exit_code == 1


def test_a_background_child_lives_on(sb):
    script = "(until [ -e /tmp/go ]; do sleep 0.2; done; echo x; touch /tmp/ok) & echo up"
    assert sh(sb, script).stdout == "up\n"
    sb.upload("/tmp/go", "")
    until(lambda: sh(sb, "test -e /tmp/ok").ok)


def test_the_cap(sb):
    result = sh(sb, f"yes | head -c {MIB}")
    assert (len(result.stdout), result.truncated) == (MIB, False)
    result = sh(sb, f"yes | head -c {MIB - 2}; printf €; exit 4")
    assert (result.stdout == "y\n" * (MIB // 2 - 1), result.truncated, result.exit_code) == (True, True, 4)


@pytest.mark.parametrize("background", [False, True])
def test_bad_commands(sb, background):
    for command, options, text in [
        ("", {}, "give either command"),
        ([], {}, "give either command"),
        ([""], {}, "name the program"),
        (["echo", 1], {}, "argv has the wrong type"),
        ("a\0b", {}, "NUL"),
        ("x" * (128 << 10), {}, "the limit is"),
        ("true", {"cwd": "tmp"}, "absolute"),
        ("true", {"cwd": "/nowhere"}, "/nowhere"),
        ("true", {"env": {"1": "a"}}, "not valid"),
        ("true", {"timeout": -1}, "above 0"),
        ("true", {"timeout": 30 * 86400 + 1 if background else 56}, "at most"),
    ]:
        refused(eqvps.ValidationError, text, sb.exec, command, background=background, **options)
    refused(eqvps.ValidationError, "python, node or bash", sb.run, "puts 1", language="ruby", background=background)


@pytest.mark.parametrize("size", [0, 20_000, 5 * MIB])
def test_files_come_back_whole(sb, size):
    content = os.urandom(size)
    assert sb.upload("/root/new/blob", content) == size
    assert sb.download("/root/new/blob") == content


def test_names_text_and_modes(sb):
    path = "/root/a b?c#d&e=%41+€.sh"
    assert sb.upload(path, "#!/bin/sh\nstat -c %a \"$0\" # é", mode="0750") == 30
    assert sb.exec([path]).stdout == "750\n"
    assert sb.download_text(path).endswith("é")
    assert sb.download_text(path, encoding="latin-1").endswith("Ã©")


def test_bad_files(sb):
    assert refused(eqvps.NotFoundError, "/root/none", sb.download, "/root/none").code == "file_not_found"
    refused(eqvps.ValidationError, "directory", sb.download, "/root")
    refused(eqvps.ValidationError, "directory", sb.upload, "/root", "x")
    refused(eqvps.ValidationError, "absolute", sb.download, "data.csv")
    refused(eqvps.ValidationError, "absolute", sb.upload, "data.csv", "x")
    for mode in ("rwx", "4755", "000", 0o644):
        refused(eqvps.ValidationError, "mode", sb.upload, "/root/x", "x", mode=mode)
    assert refused(eqvps.EqvpsError, "/proc", sb.upload, "/proc/x", "x").status == 403


def test_files_that_are_too_large(sb):
    sb.upload("/root/kept", "old")
    refused(eqvps.FileTooLargeError, "the limit is 5242880", sb.upload, "/root/kept", bytes(5 * MIB + 1))
    refused(eqvps.FileTooLargeError, "5 MiB", sb.upload, "/root/kept", bytes(30 * MIB))
    assert sb.download("/root/kept") == b"old"
    assert sb.exec(["truncate", "-s", "5G", "/root/large"]).ok
    refused(eqvps.FileTooLargeError, "the limit is 5242880", sb.download, "/root/large")
