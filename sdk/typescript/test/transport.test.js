// What the real server cannot be made to do is played by a mock.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { join } from "node:path";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { setImmediate as turn, setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";

import { ApiError, BusyError, ConnectionError, Mayfly } from "mayfly-sandbox";

import { collect, listen, mock, reply, setEnv, sh, shared, tempDir, textOf } from "./helpers.js";

const succeed = (response, data) => reply(response, 200, { status: "success", data });
const refuse = (response, status, reason, after = "0") => reply(response, status, { reason, message: `it is ${reason}` }, { "Retry-After": after });

/** A sandbox whose calls go to `handle`. */
async function mockSandbox(t, handle, options) {
  const { client, seen } = await mock(t, (request, response, n) => (n === 1 ? succeed(response, { id: "sb" }) : handle(request, response, n - 1)), options);
  return { box: await client.get("sb"), client, calls: () => seen.length - 1 };
}

test("with no URL and no key, it uses the daemon's socket", async (t) => {
  const { id } = await shared();
  const { MAYFLY_DATA_DIR } = process.env;
  assert.ok(MAYFLY_DATA_DIR?.length > 107, "MAYFLY_DATA_DIR must be the test server's, whose name is too long for a socket");
  assert.equal((await new Mayfly({ data_dir: MAYFLY_DATA_DIR }).get(id)).id, id);
  setEnv(t, { MAYFLY_DATA_DIR });
  const box = await new Mayfly().get(id);
  assert.equal(await sh(box, "echo local"), "local");
  assert.equal((await new Mayfly().asAccount("admin").get(id)).id, id);
  assert.match(await text(await box.shell({ command: "echo upgraded" })), /upgraded/);
  for (const data_dir of [tempDir(t), join(tempDir(t), "x".repeat(120))]) {
    await assert.rejects(new Mayfly({ data_dir, max_retries: 0 }).health(), { name: "ConnectionError", code: "ENOENT", sent: false, message: /mayfly serve/ });
  }
});

test("a slip is refused before anything is sent", async (t) => {
  const { box, client, calls } = await mockSandbox(t, (_, response) => succeed(response, {}));
  for (const [call, message] of [
    [() => client.create({ egres: ["@none"] }), /unknown option "egres"; the call takes .*egress/],
    [() => client.sandbox({ timeoutMinutes: 5 }), /did you mean timeout_minutes/],
    [() => client.create({ timeout_minutes: NaN }), /finite/],
    [() => client.create({ egress: new Set(["a.test"]) }), /give an array/],
    [() => client.list({ label: { a: "b" } }), /unknown option/],
    [() => client.templates.build({ name: "a", context: Buffer.alloc(1), egres: [] }), /unknown option/],
    [() => client.usage({ from: new Date("never") }), /from is an invalid Date/],
    [() => client.metrics({ bucket: "day" }), /unknown option/],
    [() => client.ledger({ sandboxId: "sb" }).next(), /did you mean sandbox_id/],
    [() => client.admin.accounts.edit("a", { suspend: true }), /unknown option/],
    [() => client.admin.accounts.topUp("a", 1, { idempotencyKey: "k" }), /did you mean idempotency_key/],
    [async () => client.asAccount(undefined), /must be an id/],
    [async () => new Mayfly({ account: "" }), /must be an id/],
    [() => client.get(".."), /must be an id/],
    [() => client.snapshots.delete(undefined), /must be an id/],
    [() => box.fork({ egressRules: [] }), /unknown option/],
    [() => box.fork({ count: 2 }), /forkMany/],
    [() => box.edit({ ingress: false }), /unknown option/],
    [() => box.exec("true", { timeout: 5 }), /unknown option/],
    [() => box.exec("ls", ["-l"]), /unknown option/],
    [() => box.exec([]), /begins with a program/],
    [() => box.stream("true", { check: true }), /unknown option/],
    [() => box.spawn("true", { User: "nobody" }), /did you mean user/],
    [() => box.spawn("ls", { args: ["-l"] }), /unknown option/],
    [() => box.setEgress(["a.test"], { append: true }), /unknown option/],
    [() => box.files.write("/a", "", { owner: "nobody" }), /unknown option/],
    [async () => new Mayfly({ apiKey: "key" }), /did you mean api_key/],
    [async () => new Mayfly({ url: "localhost:7780" }), /not a server's URL/],
    [async () => new Mayfly({ url: "ssh://ann@box" }), /ssh -N -L/],
    [async () => new Mayfly({ api_key: "a\nb" }), /copy it again/],
  ]) {
    await assert.rejects(call, { name: "TypeError", message });
  }
  assert.equal(calls(), 0);
});

test("a URL may have a prefix and TLS, and the key is never shown", async (t) => {
  const [key, cert] = ["key", "cert"].map((name) => join(tempDir(t), name));
  const subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"];
  execFileSync("openssl", ["req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", key, "-out", cert, ...subject], { stdio: "ignore" });
  const echo = (request, response) => succeed(response, { id: `${request.url} ${request.headers["x-api-key"].length}` });
  const url = (await listen(t, https.createServer({ key: readFileSync(key), cert: readFileSync(cert) }, echo), "https")) + "/under/";
  const client = new Mayfly({ url, api_key: "secret\n", agent: new https.Agent({ ca: readFileSync(cert) }) });
  const box = await client.get("a b");
  assert.equal(box.id, "/under/v1/sandboxes/a%20b 6");
  const untrusted = await new Mayfly({ url, api_key: "secret" }).health().catch((error) => error);
  assert.deepEqual([untrusted.code, untrusted.sent], ["DEPTH_ZERO_SELF_SIGNED_CERT", false]);
  assert.doesNotMatch(inspect([client, box, untrusted], { depth: null }), /secret/);
});

test("a refusal is retried if the body can be sent again", async (t) => {
  const { box, calls } = await mockSandbox(t, (_, response, n) => (n === 2 ? succeed(response, { bytes: 1 }) : refuse(response, 429, "busy")), { max_retries: 2 });
  assert.deepEqual([await box.files.write("/a", "x"), calls()], [{ bytes: 1 }, 2]);
  await assert.rejects(box.files.write("/a", Readable.from(["x"])), BusyError);
  assert.equal(calls(), 3);
  await assert.rejects(box.exec("true"), { name: "BusyError", reason: "busy", status: 429 });
  assert.equal(calls(), 6);
});

test("a build and the judge's queue are waited out, until an abort", async (t) => {
  const [waits, stop] = [[], new AbortController()];
  const { client, seen } = await mock(t, (request, response, n) => {
    if (n <= 3) refuse(response, 503, "preparing", "1");
    else if (n === 4) succeed(response, { id: "sb" });
    else refuse(response, 429, "busy", n < 7 ? "0" : "60");
  }, { max_retries: 0, on_wait: (status) => waits.push(status) === 6 && stop.abort() });
  assert.equal((await client.create()).id, "sb");
  assert.match(seen[0].headers.prefer, /^wait=\d+$/);
  await assert.rejects(client.score({ programs: [{}], signal: stop.signal }), { name: "AbortError" });
  assert.deepEqual(waits, [...Array(3).fill("it is preparing"), ...Array(3).fill("it is busy")]);
});

test("the request rate is waited out beyond max_retries", async (t) => {
  const { box, calls } = await mockSandbox(t, (_, response, n) => (n <= 3 ? refuse(response, 429, "rate_limited") : succeed(response, { bytes: 1 })), { max_retries: 1 });
  assert.deepEqual([await box.files.write("/a", "x"), calls()], [{ bytes: 1 }, 4]);
});

test("any call is retried while nothing listens", async (t) => {
  const server = http.createServer((_, response) => succeed(response, { id: "net" }));
  const url = await listen(t, server);
  await new Promise((closed) => server.close(closed));
  await assert.rejects(new Mayfly({ url, max_retries: 0 }).networks.create("a"), { name: "ConnectionError", code: "ECONNREFUSED", sent: false });
  const patient = new Mayfly({ url }).networks.create("a");
  await turn().then(turn);
  server.listen(new URL(url).port, "127.0.0.1");
  assert.equal((await patient).id, "net");
});

test("an answer that is not Mayfly's is neither followed nor trusted", async (t) => {
  const elsewhere = await mock(t, (_, response) => succeed(response, {}));
  const statuses = [307, 200, 503, 200, 502];
  const { box, calls } = await mockSandbox(t, (_, response, n) =>
    n > statuses.length ? succeed(response, { id: "sb" }) : response.writeHead(statuses[n - 1], { Location: elsewhere.url }).end("<html>"),
  );
  await assert.rejects(box.refresh(), { name: "ConnectionError", code: "HTTP_307", message: /not Mayfly's/ });
  await assert.rejects(box.refresh(), { code: "HTTP_200" });
  await assert.rejects(box.exec("true"), { code: "HTTP_503", sent: true });
  await assert.rejects(box.connect(80), { code: "HTTP_200" });
  assert.deepEqual([await box.refresh(), calls(), elsewhere.seen.length], [{ id: "sb" }, 6, 0]);
});

test("a newer server's reasons are errors, and not being ready is none", async (t) => {
  const { client } = await mock(t, (request, response) =>
    request.url === "/readyz" ? reply(response, 503, { data: { ready: false, reason: "building" } }) : refuse(response, 418, "constructor"),
  );
  await assert.rejects(client.whoami(), (error) => error.constructor === ApiError && error.reason === "constructor");
  assert.deepEqual(await client.readiness(), { ready: false, reason: "building" });
});

test("a list has all its pages", async (t) => {
  const all = Array.from({ length: 7 }, (_, id) => ({ id }));
  const { client } = await mock(t, (request, response) => {
    const query = new URL(request.url, "http://mock").searchParams;
    succeed(response, { data: all.slice(query.get("offset")).slice(0, Math.min(3, query.get("limit"))), pagination: { total: all.length } });
  });
  assert.deepEqual(await client.shapes(), all);
  assert.deepEqual((await client.list({ offset: 1, limit: 4 })).map(({ id }) => id), [1, 2, 3, 4]);
});

test("verdicts are put in order, and a stream without its last frame is an error", async (t) => {
  const lines = (...frames) => frames.map((frame) => JSON.stringify(frame) + "\n").join("");
  const verdicts = lines({ start: {} }, { verdict: { index: 10 } }, { hb: true }, { verdict: { index: 9 } }, { newer: 1 });
  const answers = [verdicts + lines({ done: true }), verdicts, lines({ stdout: "YQ==" }) + '{"exit_code":0'];
  const { box, client } = await mockSandbox(t, (_, response, n) => response.end(answers[n - 1]));
  assert.deepEqual(await client.score({ programs: [{}] }), [{ index: 9 }, { index: 10 }]);
  await assert.rejects(client.score({ programs: [{}] }), ConnectionError);
  await assert.rejects((await box.stream("true")).wait(), ConnectionError);
});

test("a batch's last frame has its cost, or why it stopped", async (t) => {
  const last = [{ done: true }, { done: true, cost_microcredits: 0 }, { stopped: { reason: "no_credit", message: "top up" }, cost_microcredits: 7 }];
  const { client } = await mock(t, (_, response, n) => response.end(JSON.stringify(last[n - 1]) + "\n"));
  const costs = [];
  const score = () => client.score({ programs: [{}], on_cost: (cost) => costs.push(cost) });
  assert.deepEqual([await score(), await score()], [[], []]);
  await assert.rejects(score, { name: "NoCreditError", message: "top up" });
  assert.deepEqual(costs, [0, 7]);
});

test("input whose connection breaks is an error, unless the command had ended", async (t) => {
  for (const ended of [true, false]) {
    let output;
    const { box } = await mockSandbox(t, (_, response, n) => {
      if (n === 1) (output = response).writeHead(200, { "X-Exec-Id": "e" }).flushHeaders();
      else if (n === 2) response.destroy();
      else if (!ended) succeed(response, {});
      else refuse(response.on("close", () => sleep(50).then(() => output.end('{"exit_code":0}\n'))), 404, "not_found");
    });
    const exit = (await box.stream("true", { stdin: "x" })).wait();
    if (ended) assert.equal((await exit).exit_code, 0);
    else await assert.rejects(exit, ConnectionError);
  }
});

test("output is the same wherever its frames and its packets are cut", async (t) => {
  let seed = 1;
  const below = (n) => (seed = (seed * 48_271) % 0x7fffffff) % n;
  function* cut(bytes, most) {
    for (let at = 0; at < bytes.length; ) yield bytes.subarray(at, (at += 1 + below(most)));
  }
  const alphabet = [..."a\n\0é€😀\ufeff"].map((one) => Buffer.from(one)).concat(Buffer.of(0xff), Buffer.of(0xe2));
  const noise = () => Buffer.concat(Array.from({ length: below(30) }, () => alphabet[below(alphabet.length)]));
  let wire;
  const { box } = await mockSandbox(t, async (_, response) => {
    for (const packet of cut(wire, 40)) await turn(response.write(packet));
    response.end();
  });
  for (let round = 0; round < 40; round++) {
    const printed = { stdout: noise(), stderr: noise() };
    const queues = Object.entries(printed).map(([name, bytes]) => [...cut(bytes, 5)].map((piece) => ({ [name]: piece.toString("base64") })));
    const frames = [];
    while (queues.flat().length > 0) frames.push(queues[below(2)].shift() ?? { hb: true });
    wire = Buffer.from([...frames, { exit_code: 0 }].map((frame) => JSON.stringify(frame) + "\n").join(""));
    const pieces = await collect(await box.stream("true"));
    for (const [name, bytes] of Object.entries(printed)) {
      assert.deepEqual(Buffer.concat(pieces.filter(({ stream }) => stream === name).map((piece) => piece.bytes)), bytes);
      assert.equal(textOf(pieces, name), bytes.toString());
    }
  }
});

test("the wait for a build outlasts a broken log, and repeats no line", async (t) => {
  const logs = [[{ line: "a" }, { hb: true }], [{ line: "a" }, { line: "b" }, { final: true }]];
  const { client } = await mock(t, (request, response) => {
    if (!request.url.includes("/logs")) return succeed(response, { id: "tpl", status: "ready" });
    response.writeHead(200, { "Content-Type": "application/x-ndjson" });
    response.end(logs.shift().map((frame) => `${JSON.stringify(frame)}\n`).join(""));
  });
  const lines = [];
  assert.equal((await client.templates.wait("name", { on_log: (line) => lines.push(line) })).status, "ready");
  assert.deepEqual(lines, ["a", "b"]);
});
