import { Admin, Keys } from "./accounts.js";
import { during, only, refuseUnknown, toAccount, toJson } from "./arguments.js";
import { actingFor, type EndpointOptions, findEndpoint } from "./endpoint.js";
import { apiError } from "./errors.js";
import { Disks, Images, Networks, Snapshots } from "./resources.js";
import { handleOf, Sandbox } from "./sandbox.js";
import { save } from "./save.js";
import { LEASE_MINUTES, Scope } from "./scope.js";
import { Templates } from "./templates.js";
import { Transport } from "./transport.js";
import type { CallOptions, FeedOptions, Period, Repeatable, SandboxInfo, Schemas, SeriesOptions, Verdict } from "./types.js";

const DEFAULT_SHAPE = "s-1vcpu-1gb";
const DEFAULT_RETRIES = 5;

export interface ClientOptions extends EndpointOptions {
  /** The account that an operator acts for; MAYFLY_ACCOUNT if absent. */
  account?: string | undefined;
  /** How often a call is tried again, where that is safe; 5 if absent. */
  max_retries?: number | undefined;
  /** Is told what the server is busy with while a call waits, such as an image's first build. */
  on_wait?: ((status: string) => void) | undefined;
}

export interface CreateOptions extends Omit<Schemas["CreateBody"], "shape">, Repeatable {
  /** An id from `shapes()`; s-1vcpu-1gb, or a snapshot's own, if absent. */
  shape?: string | undefined;
}

export interface ListOptions extends CallOptions {
  status?: SandboxInfo["status"] | SandboxInfo["status"][];
  name?: string;
  /** Every pair must match. */
  labels?: Record<string, string>;
  /** An id: only sandboxes that are older than that one. */
  before?: string;
  limit?: number;
  offset?: number;
}

export type Batch = Schemas["JudgeRequest"] & CallOptions;

export interface ScoreOptions extends Batch {
  /** If billing is on, it is told the microcredits that the batch was charged. */
  on_cost?: ((microcredits: number) => void) | undefined;
}

type Block<T> = (sandbox: Sandbox) => T | Promise<T>;

/** A client of one server. It needs no closing. */
export class Mayfly {
  readonly snapshots: Snapshots;
  readonly templates: Templates;
  readonly images: Images;
  readonly networks: Networks;
  readonly disks: Disks;
  readonly keys: Keys;
  readonly admin: Admin;
  readonly #transport: Transport;
  readonly #options: ClientOptions;

  constructor(options: ClientOptions = {}) {
    refuseUnknown(options, ["url", "api_key", "data_dir", "agent", "account", "max_retries", "on_wait"]);
    const { max_retries = DEFAULT_RETRIES, on_wait, account = process.env.MAYFLY_ACCOUNT || undefined } = options;
    if (!(max_retries >= 0)) throw new TypeError("max_retries must be 0 or more");
    const endpoint = findEndpoint(options);
    this.#options = { ...endpoint.options, max_retries, on_wait };
    this.#transport = new Transport(account === undefined ? endpoint : actingFor(endpoint, toAccount(account)), max_retries, on_wait);
    this.snapshots = new Snapshots(this.#transport);
    this.templates = new Templates(this.#transport);
    this.images = new Images(this.#transport);
    this.networks = new Networks(this.#transport);
    this.disks = new Disks(this.#transport);
    this.keys = new Keys(this.#transport);
    this.admin = new Admin(this.#transport);
  }

  /** A client through which an operator acts for another account. */
  asAccount(account: string): Mayfly {
    return new Mayfly({ ...this.#options, account: toAccount(account) });
  }

  /**
   * Creates a sandbox for `await using`. It is destroyed with its forks when that scope ends, or
   * within 10 minutes if this process is killed.
   */
  sandbox(options?: CreateOptions): Promise<Sandbox>;
  /** The same, where the scope is a function. Its result is the call's. */
  sandbox<T>(block: Block<T>): Promise<T>;
  sandbox<T>(options: CreateOptions, block: Block<T>): Promise<T>;
  async sandbox<T>(options: CreateOptions | Block<T> = {}, block?: Block<T>): Promise<Sandbox | T> {
    if (typeof options === "function") return this.sandbox({}, options);
    const leased = (options.timeout_minutes ?? options.timeout_seconds) == null;
    const info = await this.#create(leased ? { ...options, timeout_minutes: LEASE_MINUTES } : options);
    const sandbox = new Sandbox(this.#transport, info, { scope: new Scope(), leased, root: true });
    if (!block) return sandbox;
    try {
      return await block(sandbox);
    } finally {
      // The block's outcome must not be lost: it may be the only handle of a fork that was kept.
      await sandbox[Symbol.asyncDispose]().catch((error: unknown) => {
        process.emitWarning(`sandbox ${info.id} or a fork of it was not destroyed, and is left to expire: ${String(error)}`);
      });
    }
  }

  /** Creates a sandbox that lasts until it is destroyed. */
  async create(options: CreateOptions = {}): Promise<Sandbox> {
    return new Sandbox(this.#transport, await this.#create(options));
  }

  /** Finds a sandbox, live or ended, by its id. */
  async get(id: string, options: CallOptions = {}): Promise<Sandbox> {
    return handleOf(this.#transport, await this.#transport.call("get-sandbox", { path: { id }, ...only(options) }));
  }

  async getByIp(ip: string, options: CallOptions = {}): Promise<Sandbox> {
    return handleOf(this.#transport, await this.#transport.call("find-sandbox", { path: { ip }, ...only(options) }));
  }

  /** Lists sandboxes, newest first. Ended ones are among them, unless `status` says otherwise. */
  async list({ signal, status, labels, ...rest }: ListOptions = {}): Promise<Sandbox[]> {
    // A filter that fell away would select every sandbox, and the caller may be about to destroy them.
    if (rest.name === "" || rest.before === "" || status?.length === 0 || Object.values(labels ?? {}).some((value) => typeof value !== "string")) {
      throw new TypeError("a name, an id, a status or a label to list by is empty; give it a value, or leave it out");
    }
    const query = { ...rest, status: status && [[status].flat().join()], labels: labels && toJson(labels) };
    return (await this.#transport.list("list-sandboxes", { query, signal })).map((info) => handleOf(this.#transport, info));
  }

  /** Runs up to 1,000 programs against their tests, and gives the verdicts in the batch's order. */
  async score(batch: ScoreOptions): Promise<Verdict[]> {
    const verdicts = [];
    for await (const verdict of this.scoreStream(batch)) verdicts.push(verdict);
    return verdicts.sort((a, b) => a.index - b.index);
  }

  /** Gives the verdicts as they are reached. Leaving the loop withdraws what is left. */
  async *scoreStream({ signal, on_cost, ...body }: ScoreOptions): AsyncGenerator<Verdict, void> {
    if (!Array.isArray(body.programs)) throw new TypeError("a batch is an object with an array of programs, as in { programs: [{ code, tests }] }");
    if (body.programs.length === 0) return;
    const { answer, frames } = await this.#transport.lines("judge", { body, signal });
    for await (const frame of frames) {
      if (frame.verdict) yield frame.verdict;
      if (frame.cost_microcredits !== undefined) on_cost?.(frame.cost_microcredits);
      if (frame.stopped) throw apiError({ ...frame.stopped, request_id: answer.header("x-request-id") });
      if (frame.done) return;
    }
  }

  /** Makes what a batch would run on, and describes that. It needs no programs. */
  prepareJudge({ signal, ...body }: Batch = {}): Promise<Schemas["JudgeStart"]> {
    return this.#transport.call("prepare-judge", { body, signal });
  }

  /** Creates a sandbox that holds a batch's only program in `dir`, where `rerun` runs its tests. Destroy it afterwards. */
  async debugProgram({ signal, ...body }: Batch): Promise<{ sandbox: Sandbox; dir: string; rerun: string }> {
    const debug = await this.#transport.call("debug-program", { body, signal });
    return { ...debug, sandbox: new Sandbox(this.#transport, debug.sandbox) };
  }

  async shapes(options: CallOptions = {}): Promise<Schemas["Shape"][]> {
    return this.#transport.list("list-shapes", { ...only(options) });
  }

  async rootfs(options: CallOptions = {}): Promise<Schemas["RootfsCatalog"]> {
    return this.#transport.call("list-rootfs", { ...only(options) });
  }

  /** The operator's lists of egress rules, and the default. */
  async presets(options: CallOptions = {}): Promise<Schemas["Presets"]> {
    return this.#transport.call("list-egress-presets", { ...only(options) });
  }

  async whoami(options: CallOptions = {}): Promise<Schemas["Whoami"]> {
    return this.#transport.call("whoami", { ...only(options) });
  }

  /** The caller's: its quotas, their use, and its balance. */
  async account(options: CallOptions = {}): Promise<Schemas["Account"]> {
    return this.#transport.call("get-account", { ...only(options) });
  }

  /** What has been done to the account, newest first. */
  audit({ signal, ...query }: FeedOptions = {}): AsyncGenerator<Schemas["AuditEvent"], void> {
    return this.#transport.feed("list-audit", { query, signal });
  }

  async prices(options: CallOptions = {}): Promise<Schemas["Prices"]> {
    return this.#transport.call("get-prices", { ...only(options) });
  }

  /** Running time and cost, by default for each of the last 30 days. */
  async usage(options: SeriesOptions = {}): Promise<Schemas["UsageReport"]> {
    return this.#transport.call("get-usage", during(options));
  }

  /** Charges and top-ups, newest first. */
  ledger({ signal, ...query }: FeedOptions & { sandbox_id?: string } = {}): AsyncGenerator<Schemas["Entry"], void> {
    return this.#transport.feed("list-ledger", { query, signal });
  }

  /** Saves the ledger as CSV, whole or not at all. */
  async exportLedger(localPath: string, options: Period = {}): Promise<void> {
    await save(await this.#transport.open("export-ledger", during(options)), localPath, 0o666);
  }

  /** Sums up the account's sandboxes, by default over the last day. */
  async metrics(options: Period = {}): Promise<Schemas["Metrics"]> {
    return this.#transport.call("get-metrics", during(options));
  }

  /** Counts the account's sandboxes by the hour or the day. */
  async metricsSeries(options: SeriesOptions = {}): Promise<Schemas["MetricsSeries"]> {
    return this.#transport.call("metrics-timeseries", during(options));
  }

  async system(options: CallOptions = {}): Promise<Schemas["SystemInfo"]> {
    return this.#transport.call("system", { ...only(options) });
  }

  async diskUsage(options: CallOptions = {}): Promise<Schemas["DiskUsage"]> {
    return this.#transport.call("disk-usage", { ...only(options) });
  }

  /** Has the server read every snapshot and image, which may take minutes. */
  async verify(options: CallOptions = {}): Promise<Schemas["Verification"]> {
    return this.#transport.call("verify", { ...only(options) });
  }

  async health(options: CallOptions = {}): Promise<Schemas["Health"]> {
    return this.#transport.call("health", { ...only(options) });
  }

  /** Says whether a sandbox can be created now, and if not, why. */
  async readiness(options: CallOptions = {}): Promise<Schemas["Readiness"]> {
    const answer = await this.#transport.probe("ready", only(options));
    const { data } = answer.parse(await answer.bytes()) as Partial<Schemas["EnvelopeReadiness"]>;
    if (typeof data?.ready !== "boolean") throw answer.foreign();
    return data;
  }

  #create({ signal, idempotency_key, ...body }: CreateOptions): Promise<SandboxInfo> {
    const shape = body.shape ?? (body.snapshot_id ? undefined : DEFAULT_SHAPE);
    return this.#transport.call("create-sandbox", { body: { ...body, shape }, idempotency_key, signal });
  }
}
