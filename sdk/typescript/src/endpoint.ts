// Where the server is, and how to connect to it.
import { closeSync, openSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { connect, type Socket } from "node:net";
import { basename, dirname, resolve } from "node:path";
import type { Duplex } from "node:stream";
import { urlToHttpOptions } from "node:url";

const DEFAULT_URL = "http://127.0.0.1:7780";
const DEFAULT_DATA_DIR = "/var/lib/mayfly";
const MAX_SOCKET_PATH = 103;
/** Linux's, which opens a directory that may be entered but not listed. */
const O_PATH = 0x200000;
const NO_SSH =
  "only the command line and the Go SDK take an ssh:// URL; run `ssh -N -L DIR/mayfly.sock:/var/lib/mayfly/mayfly.sock HOST`, and set MAYFLY_DATA_DIR=DIR in place of MAYFLY_URL";

// The timeout closes idle connections before a server or a proxy does. It cuts no request short.
const POOL = { keepAlive: true, timeout: 4000 };

export interface EndpointOptions {
  /** The server's URL; MAYFLY_URL if absent. With no URL and no key, the client uses the local daemon's socket. */
  url?: string | undefined;
  /** MAYFLY_API_KEY if absent. */
  api_key?: string | undefined;
  /** Use the socket of this data directory's daemon, whatever the environment says. */
  data_dir?: string | undefined;
  /** Makes the connections to a URL, as for a private CA or a proxy. */
  agent?: http.Agent | undefined;
}

export interface Endpoint {
  /** For messages. */
  name: string;
  /** What to try if it cannot be reached. */
  remedy: string;
  /** The options that find it again, whatever the environment says by then. */
  options: EndpointOptions;
  request(method: string, path: string, headers: http.OutgoingHttpHeaders): http.ClientRequest;
}

export function findEndpoint(options: EndpointOptions): Endpoint {
  if (options.data_dir) {
    if (options.url ?? options.api_key ?? options.agent) throw new TypeError("data_dir goes with no url, api_key or agent");
    return local(options.data_dir);
  }
  const url = options.url || process.env.MAYFLY_URL;
  const key = (options.api_key ?? process.env.MAYFLY_API_KEY)?.trim();
  return url || key ? remote(url || DEFAULT_URL, key, options.agent) : local(process.env.MAYFLY_DATA_DIR || DEFAULT_DATA_DIR);
}

export function actingFor(endpoint: Endpoint, account: string): Endpoint {
  return { ...endpoint, request: (method, path, headers) => endpoint.request(method, path, { ...headers, "X-Act-As": account }) };
}

function remote(text: string, key: string | undefined, given: http.Agent | undefined): Endpoint {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol === "ssh:") throw new TypeError(NO_SSH);
  if (!url || !["http:", "https:"].includes(url.protocol) || url.search || url.hash) {
    throw new TypeError(`${JSON.stringify(text)} is not a server's URL; it should look like ${DEFAULT_URL}`);
  }
  if (key && /[^ -~]/.test(key)) throw new TypeError("the API key has a character that no key has; copy it again");
  const protocol = url.protocol === "https:" ? https : http;
  const agent = given ?? new protocol.Agent(POOL);
  const { hostname, port, auth } = urlToHttpOptions(url);
  const prefix = url.pathname.replace(/\/+$/, "");
  return {
    name: url.origin + prefix,
    remedy: "check MAYFLY_URL, and that the server is running",
    options: { url: text, api_key: key ?? "", agent },
    request: (method, path, headers) =>
      protocol.request({ hostname, port, auth, agent, method, path: prefix + path, headers: key ? { ...headers, "X-Api-Key": key } : headers }),
  };
}

function local(dataDir: string): Endpoint {
  const name = resolve(dataDir, "mayfly.sock");
  const agent = new SocketAgent(name);
  return {
    name,
    remedy: "start `sudo mayfly serve` and run as root or in the group mayfly, or set MAYFLY_URL and MAYFLY_API_KEY",
    options: { data_dir: dirname(name) },
    request: (method, path, headers) => http.request({ agent, host: "mayfly", method, path, headers }),
  };
}

class SocketAgent extends http.Agent {
  constructor(private readonly path: string) {
    super(POOL);
  }

  override createConnection(_: unknown, done?: (error: Error | null, socket: Duplex) => void): Socket | undefined {
    try {
      return connectUnix(this.path).setTimeout(POOL.timeout);
    } catch (error) {
      (done as ((error: unknown) => void) | undefined)?.(error);
      return undefined;
    }
  }
}

/** A path that is too long for a socket's address is reached through its directory's descriptor. */
function connectUnix(path: string): Socket {
  if (Buffer.byteLength(path) <= MAX_SOCKET_PATH || process.platform !== "linux") return connect(path);
  const dir = openSync(dirname(path), O_PATH);
  return connect(`/proc/self/fd/${dir}/${basename(path)}`).once("close", () => {
    closeSync(dir);
  });
}
