import assert from "node:assert/strict";
import { test } from "node:test";

import { sdk } from "./recorded.mjs";
import { client, output, scoped, visit } from "./helpers.mjs";
import { sandbox } from "./shared.mjs";

const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJyXtBgRasv727iLvA8ihsJXCv74vUfHLhHEeS7KBD0b";

// A process, and a file that is only in memory, must survive all that follows.
const state = (of) => output(of, "echo $(cat /dev/shm/who) $(pgrep -c busybox) $GREETING");

// The client's self-signals go to its own loopback, and the base image has no Node. So the
// request that the client makes is repeated inside the sandbox. slow.mjs runs the client there.
async function inside(t, of, signal) {
  const relay = t.mock.method(globalThis, "fetch", async (url, { method }) => {
    const { result } = await of.runCommand("curl", ["-so", "/dev/null", "-w", "%{http_code}", "-X", method, String(url)]);
    return { status: Number(result.stdout) };
  });
  await signal().finally(() => relay.mock.restore());
}

test("settings", async () => {
  assert.equal((await sandbox.setAutoPause(600)).data.auto_pause_after_seconds, 600);
  assert.equal((await sandbox.setAutoPause(null)).data.auto_pause_after_seconds, undefined);
  assert.deepEqual(await sandbox.addSSHPubkeys([`${key} a comment`, key]), { count: 1 });
  assert.deepEqual((await sandbox.refresh()).data.ssh_pubkeys, [key]);
  await assert.rejects(sandbox.addSSHPubkeys([`no-pty ${key}`]), { statusCode: 400, message: /options/ });
});

test("pause, fork and resume", async (t) => {
  await output(sandbox, "echo parent >/dev/shm/who");
  assert.equal((await sandbox.pause()).status, "paused");
  await sandbox.waitUntilPaused();
  await assert.rejects(sandbox.runCommand("true"), { statusCode: 409 });
  await assert.rejects(sandbox.pause(), { statusCode: 409 });

  const child = scoped(t, await sandbox.fork({ envs: { GREETING: "hi" } }));
  const sleeper = scoped(t, await sandbox.fork({ start_paused: true }));
  assert.deepEqual([child.status, sleeper.status, child.data.forked_from], ["running", "paused", sandbox.id]);
  await child.waitUntilRunning();
  assert.equal(await state(child), "parent 1 hi\n");
  await output(child, "echo child >/dev/shm/who");
  assert.equal((await sleeper.resume()).status, "running");
  assert.equal(await state(sleeper), "parent 1 héllo\n");

  await inside(t, child, () => sdk.selfPause("a rest & more"));
  await inside(t, sleeper, () => sdk.selfDelete("done"));
  assert.match((await child.waitUntilPaused()).data.status_reason, /a rest & more/);
  assert.match((await sleeper.waitUntilDestroyed()).data.status_reason, /done/);
});

test("a request wakes a paused sandbox, and is served", async () => {
  assert.equal((await sandbox.refresh()).status, "paused");
  assert.equal(await visit(`${sandbox.previewUrl(8080)}/hostname`), "from-node\n");
  assert.equal(await state(sandbox), "parent 1 héllo\n");
});

test("resize", async () => {
  assert.equal((await sandbox.resize(20480)).disk_mib, 20480);
  assert.ok(Number(await output(sandbox, "df -m --output=size / | tail -1")) > 19000);
});

test("destroy", async () => {
  const [before] = await client.listHosts();
  assert.equal((await sandbox.destroy()).status, "destroyed");
  await sandbox.waitUntilDestroyed();
  await assert.rejects(sandbox.waitUntilRunning(), /terminal state "destroyed"/);
  assert.deepEqual(await client.listHosts(), [{ ...before, vm_count: 0, free_mib: before.free_mib + 1024 }]);
});
