// What needs a builder, or an image other than base.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { URL } from "node:url";

import { client, output, scoped, shape } from "./helpers.mjs";
import { fromTemplate } from "./from-template.mjs";

test("a template with steps", async (t) => {
  const built = scoped(t, await fromTemplate("nodeops/sandbox:alpine", "RUN echo built >/note\nWORKDIR /tmp\n"));
  assert.equal(await output(built, "pwd; cat /note"), "/tmp\nbuilt\n");
});

test("self-signals, by the client inside a sandbox", async (t) => {
  const devbox = scoped(t, await client.createSandbox({ shape, rootfs: "devbox:1" }, { retry: { maxRetries: 10 } }));
  await devbox.files.upload("/self.mjs", await readFile(new URL("../node_modules/@nodeops-createos/sandbox/dist/self.js", import.meta.url)));
  // The signal ends a command that is still running, so this one is not waited for.
  const call = (code) => devbox.sh(`node -e 'import("/self.mjs").then((self) => self.${code})' >/dev/null 2>&1 &`);
  await call('selfPause("a rest")');
  assert.match((await devbox.waitUntilPaused()).data.status_reason, /a rest/);
  await devbox.resume();
  await call('selfDelete("done")');
  assert.match((await devbox.waitUntilDestroyed()).data.status_reason, /done/);
});
