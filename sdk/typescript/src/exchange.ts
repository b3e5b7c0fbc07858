// One request and its answer. This is node:http because fetch gives up on an answer after 300 s,
// and can neither reach a Unix socket nor upgrade.
import { setMaxListeners } from "node:events";
import type { ClientRequest, IncomingMessage, OutgoingHttpHeaders } from "node:http";
import type { Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import { TLSSocket } from "node:tls";

import { ignore, type Payload, toBytes } from "./arguments.js";
import type { Endpoint } from "./endpoint.js";
import { ConnectionError } from "./errors.js";

const CONNECT_TIMEOUT_MS = 10_000;
const PROBE_AFTER_MS = 30_000;

export interface Outgoing {
  method: string;
  path: string;
  headers: OutgoingHttpHeaders;
  payload: Payload | undefined;
  signal: AbortSignal | undefined;
}

const codeOf = (error: unknown) => (error as NodeJS.ErrnoException | undefined)?.code ?? "ECONNRESET";

/** Resolves when the answer's head has come. */
export function exchange(endpoint: Endpoint, { method, path, headers, payload, signal }: Outgoing): Promise<Answer> {
  signal?.throwIfAborted();
  const request = endpoint.request(method, path, Buffer.isBuffer(payload) ? { ...headers, "Content-Length": payload.length } : headers);
  return new Promise((resolve, reject) => {
    let sent = false;
    const fail = (error: unknown) => {
      // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors -- an abort's reason may be anything
      reject(error);
      request.destroy();
    };
    const failToTalk = (cause: Error) => {
      const message = sent
        ? `${endpoint.name} went away before it answered (${cause.message}); the call may have happened, so look before you repeat it`
        : `cannot reach ${endpoint.name} (${cause.message || codeOf(cause)}); ${endpoint.remedy}`;
      fail(new ConnectionError(message, { code: codeOf(cause), sent, cause }));
    };
    const abort = () => {
      fail(signal?.reason);
    };
    const connecting = setTimeout(() => {
      failToTalk(Object.assign(new Error(`no connection within ${CONNECT_TIMEOUT_MS / 1000} s`), { code: "ETIMEDOUT" }));
    }, CONNECT_TIMEOUT_MS);

    if (signal) setMaxListeners(0, signal); // one signal may serve any number of calls
    signal?.addEventListener("abort", abort);
    request.on("error", failToTalk).once("close", () => {
      clearTimeout(connecting);
      signal?.removeEventListener("abort", abort);
    });
    request.once("socket", (socket) => {
      // Nothing is written before there is a connection, so that a failure until then is known to be harmless.
      const begin = () => {
        clearTimeout(connecting);
        sent = true;
        socket.setKeepAlive(true, PROBE_AFTER_MS);
        send(request, payload, fail);
      };
      if (socket.connecting) socket.once(socket instanceof TLSSocket ? "secureConnect" : "connect", begin);
      else begin();
    });
    request.once("response", (response) => {
      // A refusal may come while the body is still being sent.
      response.once("close", () => request.writableEnded || request.destroy());
      resolve(new Answer(endpoint.name, response, signal));
    });
    request.once("upgrade", (response, socket, head) => {
      socket.setTimeout(0).unshift(head);
      resolve(new Answer(endpoint.name, response, signal, socket));
    });
  });
}

function send(request: ClientRequest, payload: Payload | undefined, fail: (error: unknown) => void): void {
  if (payload === undefined || Buffer.isBuffer(payload)) {
    request.end(payload);
    return;
  }
  // A source that fails must break the request, or the server would take a part for the whole.
  async function* source(pieces: AsyncIterable<string | Uint8Array>) {
    try {
      for await (const piece of pieces) yield Buffer.from(toBytes(piece)); // a copy, since a source may reuse its buffer
    } catch (error) {
      fail(error);
      throw error;
    }
  }
  request.flushHeaders();
  pipeline(source(payload), request).catch(ignore); // the source and the request each report their own
}

export class Answer {
  constructor(
    private readonly server: string,
    private readonly response: IncomingMessage,
    private readonly signal: AbortSignal | undefined,
    /** The connection, if it was upgraded. */
    readonly socket?: Socket,
  ) {}

  get status(): number {
    return this.response.statusCode ?? 0;
  }

  header(name: string): string | undefined {
    return this.response.headers[name]?.toString();
  }

  /** Leaving early hangs up. */
  async *chunks(): AsyncGenerator<Buffer, void> {
    try {
      for await (const chunk of this.response) yield chunk as Buffer;
    } catch (cause) {
      this.signal?.throwIfAborted();
      throw this.cutShort(cause);
    }
  }

  async bytes(most = Infinity, tooLarge = (): Error => this.foreign()): Promise<Buffer> {
    const chunks = [];
    let size = 0;
    for await (const chunk of this.chunks()) {
      if ((size += chunk.length) > most) throw tooLarge();
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  }

  parse(json: Buffer): object {
    try {
      const value: unknown = JSON.parse(json.toString());
      if (typeof value === "object" && value !== null) return value;
    } catch {
      // as for any other JSON than an object
    }
    throw this.foreign();
  }

  /** The lines of NDJSON. The caller leaves at the last frame, so to reach the end is an error. */
  async *frames(): AsyncGenerator<object, never> {
    let begun: Buffer[] = [];
    for await (let chunk of this.chunks()) {
      for (let end; (end = chunk.indexOf("\n")) >= 0; chunk = chunk.subarray(end + 1)) {
        this.signal?.throwIfAborted();
        yield this.parse(Buffer.concat([...begun, chunk.subarray(0, end)]));
        begun = [];
      }
      begun.push(chunk);
    }
    throw this.cutShort();
  }

  hangUp(): void {
    this.response.destroy();
  }

  cutShort(cause?: unknown): ConnectionError {
    return new ConnectionError(`the connection to ${this.server} broke before the end of the answer`, { code: "ECONNRESET", sent: true, cause });
  }

  foreign(): ConnectionError {
    const message = `the answer of ${this.server}, with status ${this.status}, is not Mayfly's; check the URL, and any proxy on the way`;
    return new ConnectionError(message, { code: `HTTP_${this.status}`, sent: true });
  }
}
