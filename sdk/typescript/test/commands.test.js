import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { PassThrough, Readable } from "node:stream";
import { test } from "node:test";

import { CommandError } from "mayfly-sandbox";

import { collect, gone, sh, shared, textOf, until } from "./helpers.js";

const appears = (box, path) => until(() => box.files.exists(path));
const EUROS = "yes € | head -n 100000 | tr -d '\\n'; echo";

test("exec takes an argv or a line, and any exit is a result", async () => {
  const box = await shared();
  assert.equal((await box.exec(["printf", "%s|", "a b", "$HOME", ""])).stdout, "a b|$HOME||");
  const result = await box.exec("echo $FROM_CREATE $A $PWD $(id -un); echo oops >&2; exit 3", { env: { A: "1" }, cwd: "/tmp", user: "nobody" });
  assert.deepEqual([result.stdout, result.stderr, result.exit_code], ["yes 1 /tmp nobody\n", "oops\n", 3]);
  assert.equal((await box.exec(["no-such-program"])).errno, "ENOENT");
  await assert.rejects(box.exec("echo oops >&2; exit 3", { check: true }), (error) => {
    assert.deepEqual([error instanceof CommandError, error.message, error.result.exit_code], [true, "the command exited with 3\noops", 3]);
    return true;
  });
  await assert.rejects(box.exec("echo 1 failed; exit 1", { check: true }), /exited with 1\n1 failed/);
  await assert.rejects(box.exec(["no-such-program"], { check: true }), /did not start/);
});

test("input and output are exact", async () => {
  const box = await shared();
  const noise = randomBytes(70_000);
  assert.deepEqual((await box.exec(["cat"], { stdin: noise })).stdout_bytes, noise);
  assert.equal((await box.exec(["cat"], { stdin: "\ufeff€" })).stdout, "\ufeff€");
  const euros = "€".repeat(100_000) + "\n";
  assert.equal((await box.exec(EUROS)).stdout, euros);
  assert.equal(textOf(await collect(await box.stream(EUROS))), euros);
  assert.equal(textOf(await collect(await box.stream("printf 'a\\342\\202'"))), "a\ufffd");
});

test("output of the limit is whole, and more is flagged", async () => {
  const box = await shared();
  const whole = await box.exec("head -c 1048576 /dev/zero; exit 3");
  assert.deepEqual([whole.stdout.length, whole.truncated, whole.exit_code], [1 << 20, false, 3]);
  const cut = await box.exec("head -c 1048574 /dev/zero; printf €; exit 3");
  assert.deepEqual([cut.stdout.includes("\ufffd"), cut.truncated, cut.exit_code], [false, true, 3]);
});

test("a background child holds nothing up, and a timeout kills the tree", async () => {
  const box = await shared();
  assert.equal(await sh(box, "(until [ -e /tmp/go ]; do sleep 0.2; done; echo x; touch /tmp/ok) & echo up"), "up");
  await box.files.write("/tmp/go", "");
  await appears(box, "/tmp/ok");
  const { stdout, timed_out } = await box.exec("sleep 3010; echo late", { timeout_ms: 300 });
  assert.deepEqual([stdout, timed_out], ["", true]);
  await gone(box, "301");
});

test("a stream is live, and takes input and signals", async () => {
  const box = await shared();
  const command = await box.stream("echo ask >&2; cat", { stdin: "0", keep_stdin: true });
  const pieces = [];
  for await (const piece of command) {
    pieces.push(piece);
    if (piece.stream === "stderr") await Promise.all([command.write("1"), command.write(Buffer.from("2")), command.closeStdin()]);
  }
  assert.deepEqual([textOf(pieces, "stdout"), textOf(pieces, "stderr")], ["012", "ask\n"]);
  assert.deepEqual(await command.wait(), { exit_code: 0, timed_out: false, oom_killed: false });
  await assert.rejects(collect(command), /only once/);

  const sleeper = await box.stream(["sleep", "300"]);
  await sleeper.signal("SIGTERM");
  assert.equal((await sleeper.wait()).signal, "SIGTERM");
  assert.equal((await (await box.stream(["no-such-program"], { stdin: "x" })).wait()).errno, "ENOENT");
});

test("a stream's stdin may be a stream: one that never ends, is not all read, or fails", async () => {
  const box = await shared();
  assert.equal(textOf(await collect(await box.stream(["wc", "-c"], { stdin: Readable.from(["ab", Buffer.alloc(200_000)]) }))), "200002\n");

  const open = new PassThrough();
  assert.equal((await (await box.stream(["true"], { stdin: open })).wait()).exit_code, 0);
  await until(() => open.destroyed);

  const plenty = Readable.from(Array(1000).fill(Buffer.alloc(65_536, "x")));
  assert.equal(textOf(await collect(await box.stream("head -c 1; exec <&-; sleep 1; echo", { stdin: plenty }))), "x\n");

  async function* failing() {
    yield "part";
    throw new RangeError("the source broke");
  }
  await assert.rejects((await box.stream("cat; touch /tmp/took-a-part", { stdin: failing() })).wait(), RangeError);
  assert.equal(await box.files.exists("/tmp/took-a-part"), false);
});

test("leaving the loop, disposing and aborting each kill the command", async () => {
  const box = await shared();
  const left = await box.stream("echo up; sleep 3020");
  for await (const _ of left) break;
  await assert.rejects(left.wait(), /was killed/);

  const disposed = await box.stream("sleep 3020");
  await disposed[Symbol.asyncDispose]();
  await assert.rejects(disposed.wait(), /was killed/);

  const stop = new AbortController();
  const reason = new RangeError("enough");
  const unread = await box.stream("sleep 3020", { signal: stop.signal });
  const calls = [box.exec("touch /tmp/began; sleep 3020", { signal: stop.signal }), (await box.stream("sleep 3020", { signal: stop.signal })).wait()];
  await appears(box, "/tmp/began");
  stop.abort(reason);
  await Promise.all(calls.map((call) => assert.rejects(call, reason)));
  await gone(box, "302");
  await assert.rejects(unread.wait(), reason);
  await assert.rejects(box.exec("touch /tmp/too-late", { signal: stop.signal }), reason);
  assert.equal(await box.files.exists("/tmp/too-late"), false);
});

test("the interpreter keeps its variables until it is reset", async () => {
  const box = await shared();
  assert.equal((await box.runCode("x = 6; print('set')")).stdout, "set\n");
  const running = box.runCode("import time; open('/tmp/coding', 'w').close(); time.sleep(300)", { timeout_ms: 600_000 });
  await appears(box, "/tmp/coding");
  assert.equal(await box.interruptCode(), true);
  assert.equal((await running).error.name, "KeyboardInterrupt");
  assert.equal((await box.runCode("x * 7")).value, "42");
  await box.resetCode();
  assert.equal((await box.runCode("x")).error.name, "NameError");
});
