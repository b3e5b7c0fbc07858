// An agent's sandbox that may reach pypi.org and nothing else.
import assert from "node:assert/strict";

import { Mayfly } from "mayfly-sandbox";

await using sandbox = await new Mayfly().sandbox({ egress: ["pypi.org"] });

async function reaches(url: string): Promise<boolean> {
  const { exit_code, stderr } = await sandbox.exec(["curl", "-sS", "-o", "/dev/null", url], { timeout_ms: 60_000 });
  console.log(url, exit_code === 0 ? "answered" : stderr.trim());
  return exit_code === 0;
}

assert.ok(await reaches("http://pypi.org/simple/pip/"));
assert.ok(!(await reaches("http://example.com/")));

const { entries } = await sandbox.egressLog();
console.table(entries, ["host", "port", "protocol", "allowed"]);
assert.ok(entries.some(({ host, allowed }) => host === "pypi.org" && allowed));
assert.ok(entries.some(({ host, allowed }) => host === "example.com" && !allowed));
