import assert from "node:assert/strict";
import { Blob, Buffer } from "node:buffer";
import { createHash, randomBytes } from "node:crypto";
import { test } from "node:test";

import { sdk } from "./recorded.mjs";
import { collect, output } from "./helpers.mjs";
import { sandbox } from "./shared.mjs";

const events = async (...command) => (await collect(sandbox.streamCommand(...command))).filter(({ type }) => type !== "heartbeat");

test("commands", async () => {
  const { result, exec_ms } = await sandbox.runCommand("sh", ["-c", "echo $GREETING $(hostname); echo no >&2; exit 3"]);
  assert.deepEqual([result.stdout, result.stderr, result.exit_code], ["héllo from-node\n", "no\n", 3]);
  assert.ok(exec_ms > 0);
  await assert.rejects(sandbox.sh("false"), /exited 1/);
  // A child that holds the output open does not hold the call.
  assert.equal(await output(sandbox, "sleep 3600 & echo up"), "up\n");
});

test("streams", async () => {
  // The command cannot finish until its first output has been seen.
  const seen = [];
  for await (const event of sandbox.streamCommand("sh", ["-c", "echo one; until [ -e /tmp/go ]; do sleep 0.1; done; echo two >&2"])) {
    if (event.type !== "heartbeat") seen.push(event);
    if (event.type === "stdout") await sandbox.files.upload("/tmp/go", "");
  }
  assert.deepEqual(seen, [
    { type: "stdout", data: "one\n" },
    { type: "stderr", data: "two\n" },
    { type: "exit", exitCode: 0 },
  ]);

  const euros = "€".repeat(100_000);
  await sandbox.files.upload("/tmp/euros", euros);
  assert.equal((await events("cat", ["/tmp/euros"])).map((event) => event.data ?? "").join(""), euros);
  assert.equal(await output(sandbox, "cat /tmp/euros"), euros);

  const [failure, exit] = await events("no-such-program");
  assert.match(failure.message, /no-such-program/);
  assert.deepEqual(exit, { type: "exit", exitCode: -1 });
});

test("files", async () => {
  const path = "/srv/new dir/100% é&";
  for (const size of [0, 5_000_000, 20_000]) {
    const content = randomBytes(size);
    await sandbox.files.upload(path, content);
    assert.ok(content.equals(Buffer.from(await sandbox.files.download(path))));
  }
  const content = randomBytes(100_000);
  await sandbox.files.upload(path, new Blob([content]).stream());
  assert.equal(await output(sandbox, `md5sum <'${path}'`), `${createHash("md5").update(content).digest("hex")}  -\n`);
  await assert.rejects(sandbox.files.download("/nope"), sdk.CreateosSandboxNotFoundError);
  await assert.rejects(sandbox.files.upload("/proc/x", "x"), sdk.CreateosSandboxPermissionError);
  // The refusal comes before the body has been sent.
  await assert.rejects(sandbox.files.upload("relative", randomBytes(5_000_000)), sdk.CreateosSandboxValidationError);
});

test("waiting for a port", async () => {
  await assert.rejects(sandbox.waitForPortReady(8080, { timeoutMs: 1000, intervalMs: 1000 }), sdk.CreateosSandboxTimeoutError);
  await sandbox.sh("busybox httpd -p 8080 -h /etc");
  await sandbox.waitForPortReady(8080);
});
