import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import http from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Mayfly } from "mayfly-sandbox";

assert.match(process.env.MAYFLY_URL ?? "", /^http:\/\/127\.0\.0\.1:/, "MAYFLY_URL must be a test server's");

export const client = new Mayfly();
export const full = Boolean(process.env.MAYFLY_TEST_FULL);
export const onlyFull = { skip: !full && "it needs MAYFLY_TEST_FULL" };

export const unique = (prefix) => `${prefix}-${randomBytes(4).toString("hex")}`;

let sandbox;
/** One sandbox for all the tests that leave it running. */
export const shared = () => (sandbox ??= client.create({ ingress_enabled: true, envs: { FROM_CREATE: "yes" } }));
after(async () => (await sandbox)?.destroy());

/** A new account, which may have no sandbox, and a client with its key. */
export async function newAccount() {
  const account = await client.admin.accounts.create(unique("ts"), { quotas: { sandboxes: 0 } });
  return { id: account.id, key: account.key, user: new Mayfly({ api_key: account.key.secret }) };
}

export const sh = async (box, script) => (await box.exec(script, { check: true })).stdout.trimEnd();
export const statusOf = async (box) => (await client.get(box.id)).info.status;
export const gone = (box, marker) => until(async () => (await box.exec(["sh", "-c", `! grep -aqs '${marker}[0]' /proc/[0-9]*/cmdline`])).exit_code === 0);

export async function until(holds) {
  for (let tries = 0; !(await holds()); tries++) {
    assert.ok(tries < 600, `never true: ${holds}`);
    await sleep(100);
  }
}

export async function collect(iterable) {
  const all = [];
  for await (const one of iterable) all.push(one);
  return all;
}

export const textOf = (pieces, stream) => pieces.flatMap((piece) => (!stream || piece.stream === stream ? piece.text : [])).join("");

export function setEnv(t, values) {
  const before = process.env;
  process.env = values;
  t.after(() => (process.env = before));
}

export function tempDir(t) {
  const dir = mkdtempSync(join(tmpdir(), "mayfly-ts-"));
  t.after(() => rmSync(dir, { recursive: true }));
  return dir;
}

/** Returns the URL of a server that lasts as long as the test. */
export async function listen(t, server, scheme = "http") {
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => {
    server.close();
    server.closeAllConnections();
  });
  return `${scheme}://127.0.0.1:${server.address().port}`;
}

/** A client of a server that plays a part, and the requests that it has had. */
export async function mock(t, handle, options = {}) {
  const seen = [];
  const url = await listen(t, http.createServer((request, response) => handle(request, response, seen.push(request))));
  return { url, seen, client: new Mayfly({ url, api_key: "key", ...options }) };
}

/** The same, for a proxy to the real server. `meddle` may deal with an answer itself, and return true. `rewrite` may change a path. */
export function proxy(t, meddle, options = {}, rewrite = (url) => url) {
  const forward = (request, response) => {
    const onward = http.request(process.env.MAYFLY_URL + rewrite(request.url), { method: request.method, headers: request.headers, agent: false }, (answer) => {
      answer.on("error", () => response.destroy());
      if (!meddle(request, response, answer)) answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    });
    request.pipe(onward.on("error", () => response.destroy()));
    response.on("close", () => onward.destroy());
  };
  return mock(t, forward, { api_key: process.env.MAYFLY_API_KEY, ...options });
}

export function reply(response, status, body, headers = {}) {
  response.writeHead(status, { "Content-Type": "application/json", ...headers }).end(JSON.stringify(body));
}
