// An account's keys, and what only an operator may do.
import { only, refuseUnknown } from "./arguments.js";
import type { Transport } from "./transport.js";
import type { CallOptions, FeedOptions, Repeatable, Schemas } from "./types.js";

export class Keys {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** Only this answer has its secret. */
  async create(name: string, options: CallOptions = {}): Promise<Schemas["NewKey"]> {
    return this.#transport.call("create-key", { body: { name }, ...only(options) });
  }

  /** Newest first, with those that are revoked. */
  async list(options: CallOptions = {}): Promise<Schemas["Key"][]> {
    return this.#transport.list("list-keys", { ...only(options) });
  }

  /** Ends its requests in progress too. */
  async revoke(key: string, options: CallOptions = {}): Promise<Schemas["Key"]> {
    return this.#transport.call("revoke-key", { path: { key }, ...only(options) });
  }
}

export class Accounts {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** Makes an account and its first key. */
  create(id: string, { signal, ...options }: Omit<Schemas["AccountRequest"], "id"> & CallOptions = {}): Promise<Schemas["NewAccount"]> {
    return this.#transport.call("create-account", { body: { ...options, id }, signal });
  }

  async list(options: CallOptions = {}): Promise<Schemas["Account"][]> {
    return this.#transport.list("list-accounts", { ...only(options) });
  }

  async get(account: string, options: CallOptions = {}): Promise<Schemas["Account"]> {
    return this.#transport.call("get-any-account", { path: { account }, ...only(options) });
  }

  /** Changes its role or quotas, or suspends it. */
  edit(account: string, { signal, ...body }: Schemas["AccountEdit"] & CallOptions): Promise<Schemas["Account"]> {
    return this.#transport.call("edit-account", { path: { account }, body, signal });
  }

  /** Adds credit, or takes some back if the amount is negative. Calls with one key add it once. */
  async topUp(account: string, amount_microcredits: number, options: Pick<Schemas["TopUp"], "note"> & Repeatable = {}): Promise<Schemas["Entry"]> {
    refuseUnknown(options, ["note", "idempotency_key", "signal"]);
    const { note, ...rest } = options;
    return this.#transport.call("top-up", { path: { account }, body: { amount_microcredits, note }, ...rest });
  }
}

/** These calls need an operator's key. */
export class Admin {
  readonly accounts: Accounts;
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.accounts = new Accounts(transport);
    this.#transport = transport;
  }

  /** The server's billing, default quotas, CPU rule and retention. */
  async settings(options: CallOptions = {}): Promise<Schemas["Settings"]> {
    return this.#transport.call("get-settings", { ...only(options) });
  }

  editSettings({ signal, ...body }: Schemas["SettingsEdit"] & CallOptions): Promise<Schemas["Settings"]> {
    return this.#transport.call("edit-settings", { body, signal });
  }

  /** Every account's audit log, newest first. */
  audit({ signal, ...query }: FeedOptions = {}): AsyncGenerator<Schemas["AuditEvent"], void> {
    return this.#transport.feed("list-all-audit", { query, signal });
  }
}
