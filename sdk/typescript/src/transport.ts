// Calls to the API's operations, typed by their ids in the OpenAPI file, and the rules for retrying them.
import { randomUUID } from "node:crypto";
import type { OutgoingHttpHeaders } from "node:http";
import type { Socket } from "node:net";
import { addAbortSignal } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";

import { type Payload, refuseUnknown, release, toJson, toSegment } from "./arguments.js";
import type { Endpoint } from "./endpoint.js";
import { ApiError, apiError, ConnectionError, MayflyError } from "./errors.js";
import { type Answer, exchange, type Outgoing } from "./exchange.js";
import { routes } from "./generated/routes.js";
import type { operations } from "./generated/schema.js";
import type { CallOptions, Repeatable, Schemas } from "./types.js";

type Operation = keyof operations;
type Parameters<O extends Operation> = operations[O]["parameters"];
type Content<O extends Operation> = operations[O]["responses"][keyof operations[O]["responses"]] extends { content: infer C } ? C : never;
type Data<O extends Operation> = Content<O> extends { "application/json": { data: infer D } } ? D : never;
type Frame<O extends Operation> = Content<O> extends { "application/x-ndjson": infer F } ? F : never;
type Item<O extends Operation> = Data<O> extends { data: (infer I)[] } ? I : never;
type Body<B> = [B] extends [never]
  ? unknown
  : B extends { content: { "application/json": infer J } }
    ? { body: J }
    : { payload: Payload };

type Request<O extends Operation> = Pick<Parameters<O>, "path" | "query"> &
  Body<NonNullable<operations[O]["requestBody"]>> &
  ("Idempotency-Key" extends keyof NonNullable<Parameters<O>["header"]> ? Repeatable : CallOptions);

interface AnyRequest extends Repeatable {
  path?: Record<string, unknown>;
  query?: Record<string, string | number | boolean | string[] | undefined>;
  body?: object;
  payload?: Payload;
}

/** An answer in NDJSON. */
export interface Lines<F> {
  answer: Answer;
  frames: AsyncGenerator<F, never>;
}

const MAX_ERROR_BYTES = 1 << 20;
const MAX_LISTED = 1_000_000; // a sandbox says how many entries its directory has, so that needs a bound
const PAGE = 10_000; // lowered to each route's maximum
const FEED_PART = 200;
const MAX_BACKOFF_MS = 5000;
const MAX_RETRY_AFTER_MS = 60_000;
const TRANSIENT = /^(ECONN(REFUSED|RESET|ABORTED)|EPIPE|ETIMEDOUT|EAGAIN|EAI_AGAIN|ENOENT|E(HOST|NET)UNREACH|HTTP_50[234])$/;

export class Transport {
  readonly #endpoint: Endpoint;

  constructor(
    endpoint: Endpoint,
    readonly retries: number,
    private readonly onWait: ((status: string) => void) | undefined,
  ) {
    this.#endpoint = endpoint;
  }

  call<O extends Operation>(operation: O, request: Request<O>): Promise<Data<O>> {
    return this.#send(operation, request as AnyRequest, async (answer) => {
      const envelope = answer.parse(await answer.bytes());
      if (!("data" in envelope)) throw answer.foreign();
      return envelope.data as Data<O>;
    });
  }

  bytes<O extends Operation>(operation: O, request: Request<O>, most?: number, tooLarge?: () => Error): Promise<Buffer> {
    return this.#send(operation, request as AnyRequest, (answer) => answer.bytes(most, tooLarge));
  }

  /** The caller must read the answer, or hang up. */
  open<O extends Operation>(operation: O, request: Request<O>): Promise<Answer> {
    return this.#send(operation, request as AnyRequest, (answer) => answer);
  }

  async lines<O extends Operation>(operation: O, request: Request<O>): Promise<Lines<Frame<O>>> {
    const answer = await this.open(operation, request);
    return { answer, frames: answer.frames() as AsyncGenerator<Frame<O>, never> };
  }

  async upgrade<O extends Operation>(operation: O, request: Request<O>): Promise<{ answer: Answer; socket: Socket }> {
    const answer = await this.#send(operation, request as AnyRequest, (head) => head, { Connection: "Upgrade", Upgrade: "tcp-tunnel" });
    if (!answer.socket) {
      answer.hangUp();
      throw answer.foreign();
    }
    return { answer, socket: request.signal ? addAbortSignal(request.signal, answer.socket) : answer.socket };
  }

  /** Fetches a list's pages: all of them, unless the query has a limit. */
  async list<O extends Operation>(operation: O, request: Request<O>): Promise<Item<O>[]> {
    const { limit = Infinity, offset = 0, ...filters } = (request.query ?? {}) as { limit?: number; offset?: number };
    const items: Item<O>[] = [];
    while (!(items.length >= limit)) {
      const query = { ...filters, offset: offset + items.length, limit: Math.min(limit - items.length, PAGE) };
      const page = (await this.call(operation, { ...request, query })) as { data: Item<O>[]; pagination: Schemas["Pagination"] };
      items.push(...page.data);
      if (page.data.length === 0 || offset + items.length >= page.pagination.total) break;
      if (items.length >= MAX_LISTED) throw new MayflyError(`the list has more than ${MAX_LISTED} entries; list a directory that large with a command`);
    }
    return items;
  }

  /** Gives a feed's items, up to the query's limit. It asks for each part only once the one before has been used up. */
  async *feed<O extends Operation>(operation: O, request: Request<O>): AsyncGenerator<Item<O>, void> {
    const { limit = Infinity, ...filters } = (request.query ?? {}) as { limit?: number };
    for (let left = limit, from = {}; !(left <= 0); ) {
      const query = { ...filters, ...from, limit: Math.min(left, FEED_PART) };
      const part = (await this.call(operation, { ...request, query })) as { data: Item<O>[]; next?: string };
      for (const item of part.data) {
        request.signal?.throwIfAborted();
        yield item;
      }
      if (!part.next) return;
      left -= part.data.length;
      from = { cursor: part.next };
    }
  }

  /** Tries once, and gives an answer of any status. */
  probe(operation: "ready", { signal }: CallOptions): Promise<Answer> {
    return exchange(this.#endpoint, outgoingFor(operation, { signal }, {}));
  }

  async #send<T>(operation: Operation, request: AnyRequest, read: (answer: Answer) => T | Promise<T>, headers: OutgoingHttpHeaders = {}): Promise<T> {
    try {
      const outgoing = outgoingFor(operation, request, headers);
      for (let failures = 0; ; ) {
        try {
          const answer = await exchange(this.#endpoint, outgoing);
          if (answer.status >= 300) throw await failureOf(answer);
          return await read(answer);
        } catch (error) {
          request.signal?.throwIfAborted();
          if (!canRetry(operation, outgoing, error)) throw error;
          const waiting = error instanceof ApiError && (isWorthWaiting(operation, error) || (error.reason === "rate_limited" && this.retries > 0));
          if (!waiting && failures++ >= this.retries) throw error;
          if (error instanceof ApiError) this.onWait?.(error.message);
          // While it prepares, the server does the waiting.
          const asked = error instanceof ApiError && error.reason !== "preparing" ? (error.retry_after ?? 0) * 1000 : 0;
          await backOff(failures, request.signal, Math.min(asked, MAX_RETRY_AFTER_MS));
        }
      }
    } finally {
      release(request.payload);
    }
  }
}

export async function backOff(failures: number, signal: AbortSignal | undefined, atLeastMs = 0): Promise<void> {
  const ms = Math.min(50 * 2 ** failures, MAX_BACKOFF_MS) * (0.5 + Math.random() / 2);
  await sleep(atLeastMs + ms, undefined, { signal }).catch(() => signal?.throwIfAborted());
}

function canRetry(operation: Operation, { method, headers, payload }: Outgoing, error: unknown): boolean {
  const replayable = payload === undefined || Buffer.isBuffer(payload);
  // Those statuses precede any side effect. Only the account's own doings make room in a quota.
  if (error instanceof ApiError) return replayable && (error.status === 429 || error.status === 503) && error.reason !== "over_quota";
  if (!(error instanceof ConnectionError) || !TRANSIENT.test(error.code)) return false;
  return !error.sent || (replayable && (method === "GET" || "Idempotency-Key" in headers || operation === "destroy-sandbox"));
}

/** A first-use build and the judge's queue both come to an end, though it may take minutes. */
function isWorthWaiting(operation: Operation, error: ApiError): boolean {
  return error.reason === "preparing" || (error.reason === "busy" && routes[operation].path.startsWith("/v1/judge"));
}

function outgoingFor(operation: Operation, request: AnyRequest, more: OutgoingHttpHeaders): Outgoing {
  const route: Record<"method" | "path" | "type", string> & Record<"query" | "fields" | "headers", string[]> = routes[operation];
  refuseUnknown(request.body ?? {}, route.fields);
  refuseUnknown(request.query ?? {}, route.query);

  const query = new URLSearchParams();
  for (const [name, values] of Object.entries(request.query ?? {})) {
    for (const value of [values ?? []].flat()) query.append(name, String(value));
  }
  const path = route.path.replace(/\{(\w+)\}/g, (_, name: string) => toSegment(name, request.path?.[name]));

  const headers = { ...more };
  if (route.type) headers["Content-Type"] = route.type;
  if (route.headers.includes("Prefer")) headers.Prefer = "wait=5";
  if (route.headers.includes("Idempotency-Key")) headers["Idempotency-Key"] = request.idempotency_key || randomUUID();
  const payload = request.body ? Buffer.from(toJson(request.body)) : request.payload;
  return { method: route.method, path: query.size > 0 ? `${path}?${query.toString()}` : path, headers, payload, signal: request.signal };
}

async function failureOf(answer: Answer): Promise<Error> {
  const { message, reason, errno, data } = answer.parse(await answer.bytes(MAX_ERROR_BYTES)) as Partial<Schemas["Failure"]>;
  if (typeof reason !== "string" || typeof message !== "string") return answer.foreign();
  const oldest_seq = (data as Partial<Schemas["ProcessFrame"]> | undefined)?.oldest_available_seq;
  const seconds = answer.header("retry-after") ?? "";
  const retry_after = /^\d+$/.test(seconds) ? Number(seconds) : undefined;
  return apiError({ message, reason, errno, oldest_seq, retry_after, status: answer.status, request_id: answer.header("x-request-id") });
}
