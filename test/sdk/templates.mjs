// Builds a template on a Mayfly server with the published CreateOS SDK.
import assert from "node:assert/strict";
import console from "node:console";
import process from "node:process";

import { CreateosSandboxNotFoundError, createClient } from "@nodeops-createos/sandbox";

assert.match(process.env.CREATEOS_SANDBOX_BASE_URL ?? "", /^http:\/\/127\.0\.0\.1:\d+$/);
const client = createClient();

const request = { name: "from-node", dockerfile: "FROM nodeops/sandbox:alpine\nRUN echo built >/note\nWORKDIR /tmp\n" };
const created = await client.templates.create(request);
assert.deepEqual([created.status, created.base], ["pending", "nodeops/sandbox:alpine"]);
await assert.rejects(client.templates.create(request), { statusCode: 409 });

const events = [];
for await (const event of client.templates.followLogs(created.id)) {
  events.push(event);
}
assert.deepEqual(events.pop(), { final: true, status: "ready" });
assert.deepEqual(events.filter((event) => !event.hb).map((event) => `${event.line}\n`).join(""), await client.templates.logs(created.id, { attempt: 1 }));
assert.deepEqual(Object.keys(events[0]), ["ts", "level", "line", "attempt"]);

const built = await client.templates.get("from-node", { include: "dockerfile" });
assert.deepEqual([built.id, built.dockerfile, built.ext4_size_bytes > 0], [created.id, request.dockerfile, true]);
assert.deepEqual((await client.templates.list()).map((template) => template.id), [created.id]);

const sandbox = await client.createSandbox({ shape: "s-1vcpu-1gb", rootfs: created.id });
try {
  assert.deepEqual(await client.templates.delete(created.id), { ok: true });
  assert.equal((await sandbox.runCommand("sh", ["-c", "pwd; cat /note"])).result.stdout, "/tmp\nbuilt\n");
} finally {
  await sandbox.destroy();
}
await assert.rejects(client.templates.get(created.id), CreateosSandboxNotFoundError);
console.log("all checks passed");
