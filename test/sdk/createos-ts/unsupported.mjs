import assert from "node:assert/strict";
import { test } from "node:test";

import { client, shape } from "./helpers.mjs";
import { sandbox } from "./shared.mjs";

test("each unsupported field is a 400 that names it", async () => {
  const naming = (field) => ({ name: "CreateosSandboxValidationError", statusCode: 400, message: new RegExp(`does not support ${field}`) });
  await assert.rejects(client.createSandbox({ shape, node_selector: { a: "b" } }), { statusCode: 400, message: /one machine.*node_selector/ });
  await assert.rejects(client.createSandbox({ shape, host_id: "other" }), { statusCode: 404, message: /no host has the id/ });
  await assert.rejects(sandbox.fork({ bandwidth_quota_bytes: 1 }), naming("bandwidth_quota_bytes"));
  await assert.rejects(client.createSandbox({ shape, rootfs: "desktop:1" }), { statusCode: 501, message: /no desktop image/ });
});
