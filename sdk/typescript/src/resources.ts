// The collections that hang off a client, but for templates.
import { only, refuseUnknown, toArchive } from "./arguments.js";
import type { Transport } from "./transport.js";
import type { Archive, CallOptions, Schemas } from "./types.js";

/** Saved states, by id or name. `sandbox.snapshot()` takes one. */
export class Snapshots {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  list({ signal, ...query }: CallOptions & { sandbox_id?: string } = {}): Promise<Schemas["Snapshot"][]> {
    return this.#transport.list("list-snapshots", { query, signal });
  }

  async get(snapshot: string, options: CallOptions = {}): Promise<Schemas["Snapshot"]> {
    return this.#transport.call("get-snapshot", { path: { snapshot }, ...only(options) });
  }

  async delete(snapshot: string, options: CallOptions = {}): Promise<void> {
    await this.#transport.call("delete-snapshot", { path: { snapshot }, ...only(options) });
  }
}

/** Private networks, by id or name. */
export class Networks {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  async create(name: string, options: CallOptions = {}): Promise<Schemas["Network"]> {
    return this.#transport.call("create-network", { body: { name }, ...only(options) });
  }

  async list(options: CallOptions = {}): Promise<Schemas["Network"][]> {
    return this.#transport.list("list-networks", { ...only(options) });
  }

  /** Describes one, with its members. */
  async get(network: string, options: CallOptions = {}): Promise<Schemas["Network"]> {
    return this.#transport.call("get-network", { path: { network }, ...only(options) });
  }

  /** Deletes one that has no members. */
  async delete(network: string, options: CallOptions = {}): Promise<void> {
    await this.#transport.call("delete-network", { path: { network }, ...only(options) });
  }
}

/** S3 buckets that sandboxes can mount, by id or name. Root in such a sandbox can read the keys. */
export class Disks {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** Registers a bucket, if the server can list it. */
  async create(name: string, options: Schemas["DiskConfig"] & Schemas["DiskCredentials"] & CallOptions): Promise<Schemas["Disk"]> {
    const { access_key, secret_key, signal, ...config } = options;
    return this.#transport.call("create-disk", { body: { name, config, credentials: { access_key, secret_key } }, signal });
  }

  async list(options: CallOptions = {}): Promise<Schemas["Disk"][]> {
    return this.#transport.list("list-disks", { ...only(options) });
  }

  async get(disk: string, options: CallOptions = {}): Promise<Schemas["Disk"]> {
    return this.#transport.call("get-disk", { path: { disk }, ...only(options) });
  }

  /** Replaces its keys, in the sandboxes that have it too. */
  async rotate(disk: string, { signal, ...credentials }: Schemas["DiskCredentials"] & CallOptions): Promise<Schemas["Disk"]> {
    return this.#transport.call("edit-disk", { path: { disk }, body: { credentials }, signal });
  }

  /** Forgets one that no sandbox has. The bucket is left as it is. */
  async delete(disk: string, options: CallOptions = {}): Promise<void> {
    await this.#transport.call("delete-disk", { path: { disk }, ...only(options) });
  }
}

/** Container images. A create pulls its `rootfs` by itself. */
export class Images {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** Asks the registry, even about a tag that has been pulled before. */
  async pull(name: string, options: Pick<Schemas["ImageRequest"], "registry_auth"> & CallOptions = {}): Promise<Schemas["Image"]> {
    refuseUnknown(options, ["registry_auth", "signal"]);
    return this.#transport.call("pull-image", { body: { name, registry_auth: options.registry_auth }, signal: options.signal });
  }

  /** Loads what `docker save` wrote. */
  async load(archive: Archive, options: CallOptions = {}): Promise<Schemas["Image"]> {
    const { signal } = only(options);
    const { id } = await this.#transport.call("upload-blob", { payload: toArchive(archive), signal });
    return this.#transport.call("pull-image", { body: { archive: id }, signal });
  }

  async list(options: CallOptions = {}): Promise<Schemas["Image"][]> {
    return this.#transport.list("list-images", { ...only(options) });
  }

  async delete(name: string, options: CallOptions = {}): Promise<void> {
    await this.#transport.call("delete-image", { query: { name }, ...only(options) });
  }
}
