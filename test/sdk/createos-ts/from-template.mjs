import assert from "node:assert/strict";

import { sdk } from "./recorded.mjs";
import { client, collect, shape } from "./helpers.mjs";

// Takes a template through its life, and returns a sandbox that has outlived it.
export async function fromTemplate(base, steps) {
  const request = { name: "from-node", dockerfile: `FROM ${base}\n${steps}` };
  const created = await client.templates.create(request);
  assert.deepEqual([created.status, created.base], ["pending", base]);
  await assert.rejects(client.templates.create(request), { statusCode: 409 });

  const events = (await collect(client.templates.followLogs(created.id))).filter((event) => !event.hb);
  assert.deepEqual(events.pop(), { final: true, status: "ready" });
  assert.equal(events.map((event) => `${event.line}\n`).join(""), await client.templates.logs(created.id, { attempt: 1 }));
  for (const event of events) assert.deepEqual(Object.keys(event), ["ts", "level", "line", "attempt"]);

  const built = await client.templates.get("from-node", { include: "dockerfile" });
  assert.deepEqual([built.id, built.dockerfile, built.ext4_size_bytes > 0], [created.id, request.dockerfile, true]);
  assert.deepEqual((await client.templates.list()).map(({ id }) => id), [created.id]);
  assert.deepEqual((await collect(client.templates.iterate())).map(({ id }) => id), [created.id]);

  const sandbox = await client.createSandbox({ shape, rootfs: created.id });
  assert.deepEqual(await client.templates.delete(created.id), { ok: true });
  await assert.rejects(client.templates.get(created.id), sdk.CreateosSandboxNotFoundError);
  return sandbox;
}
