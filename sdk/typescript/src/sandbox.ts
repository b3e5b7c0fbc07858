import type { Socket } from "node:net";

import { only, refuseUnknown, toArgv } from "./arguments.js";
import { type Command, exec, type ExecOptions, stream, type StreamOptions } from "./command.js";
import { MayflyError } from "./errors.js";
import { Files } from "./files.js";
import { Process, type SpawnOptions } from "./process.js";
import { Lease, LEASE_MINUTES, type Scope } from "./scope.js";
import { openShell, type Shell, type ShellOptions } from "./shell.js";
import type { Transport } from "./transport.js";
import type { CallOptions, CommandLine, ExecResult, FeedOptions, Repeatable, SandboxInfo, Schemas } from "./types.js";

export type ForkOptions = Omit<Schemas["ForkBody"], "count"> & Repeatable;
export type EditOptions = Schemas["EditBody"] & CallOptions;

interface Tie {
  scope: Scope;
  leased: boolean;
  /** Disposing of this sandbox ends the scope. */
  root: boolean;
}

/** Each client's sandboxes that are in a scope, by id. */
const scoped = new WeakMap<Transport, Map<string, Sandbox>>();
/** Handles of sandboxes that may have been made by another client. */
const found = new WeakSet<Sandbox>();

/** A sandbox in a scope has one handle, so that its lease can be ended however it was found. */
export function handleOf(transport: Transport, info: SandboxInfo): Sandbox {
  const own = scoped.get(transport)?.get(info.id);
  if (own) return Object.assign(own, { info });
  const other = new Sandbox(transport, info);
  found.add(other);
  return other;
}

/** A microVM. Disposing of it, as `await using` does, destroys it. */
export class Sandbox implements AsyncDisposable {
  readonly id: string;
  /** As of the last `refresh`, or call that changed its state. */
  info: SandboxInfo;
  readonly files: Files;
  readonly #transport: Transport;
  readonly #path: { id: string };
  readonly #tie: Tie | undefined;
  readonly #lease: Lease | undefined;
  #kept = false;

  constructor(transport: Transport, info: SandboxInfo, tie?: Tie) {
    this.id = info.id;
    this.info = info;
    this.files = new Files(transport, info.id);
    this.#transport = transport;
    this.#path = { id: info.id };
    this.#tie = tie;
    if (!tie) return;
    tie.scope.members.add(this);
    tie.scope.joined.add(info.id);
    scoped.set(transport, (scoped.get(transport) ?? new Map<string, Sandbox>()).set(info.id, this));
    if (tie.leased) {
      this.#lease = new Lease((signal) => transport.call("edit-sandbox", { path: this.#path, body: { timeout_minutes: LEASE_MINUTES }, signal }));
    }
  }

  /** Runs a command to its end. Any exit status is a result, unless `check` is set. Aborting kills it. */
  exec(command: CommandLine, options: ExecOptions = {}): Promise<ExecResult> {
    return exec(this.#transport, this.id, command, options);
  }

  /** Starts a command whose output comes as it is printed. Aborting kills it. */
  stream(command: CommandLine, options: StreamOptions = {}): Promise<Command> {
    return stream(this.#transport, this.id, command, options);
  }

  /** Starts a background task, with a terminal if `pty` is given. */
  async spawn(command: CommandLine, options: SpawnOptions = {}): Promise<Process> {
    refuseUnknown(options, ["cwd", "env", "user", "pty", "signal"]);
    const { signal, ...rest } = options;
    const body = { ...rest, ...toArgv(command) };
    return this.#process(await this.#transport.call("start-process", { path: this.#path, body, signal }));
  }

  /** Its background tasks and shells, oldest first, with those that have exited. */
  async processes(options: CallOptions = {}): Promise<Process[]> {
    const { processes } = await this.#transport.call("list-processes", { path: this.#path, ...only(options) });
    return processes.map((info) => this.#process(info));
  }

  async process(process_id: string, options: CallOptions = {}): Promise<Process> {
    return this.#process(await this.#transport.call("get-process", { path: { ...this.#path, process_id }, ...only(options) }));
  }

  /** Runs Python, whose variables last between calls. An exception is in the result. Aborting interrupts it. */
  runCode(code: string, { signal, ...options }: Omit<Schemas["CodeRequest"], "code"> & CallOptions = {}): Promise<Schemas["CodeResult"]> {
    return this.#transport.call("run-code", { path: this.#path, body: { ...options, code }, signal });
  }

  /** Raises KeyboardInterrupt in the running code, and says whether there was any. */
  async interruptCode(options: CallOptions = {}): Promise<boolean> {
    return (await this.#transport.call("interrupt-code", { path: this.#path, ...only(options) })).was_running;
  }

  /** Kills the interpreter. The next call has a new one. */
  async resetCode(options: CallOptions = {}): Promise<void> {
    await this.#transport.call("reset-code", { path: this.#path, ...only(options) });
  }

  /** Connects to a port, even one that listens only on the sandbox's loopback. */
  async connect(port: number, options: CallOptions = {}): Promise<Socket> {
    return (await this.#transport.upgrade("tunnel", { path: { ...this.#path, port }, ...only(options) })).socket;
  }

  /** Connects to the SSH server that every sandbox has, for an SSH client that takes a socket. */
  async connectSsh(options: CallOptions = {}): Promise<Socket> {
    return (await this.#transport.upgrade("ssh", { path: this.#path, ...only(options) })).socket;
  }

  /** Adds public keys, and says how many it has. With any, SSH needs one of them. */
  async addSshKeys(keys: string[], options: CallOptions = {}): Promise<number> {
    return (await this.#transport.call("add-ssh-keys", { path: this.#path, body: { keys }, ...only(options) })).count;
  }

  shell(options: ShellOptions = {}): Promise<Shell> {
    return openShell(this.#transport, this.id, options);
  }

  /** Its egress rules. With none, it may reach any public address. */
  async egress(options: CallOptions = {}): Promise<string[]> {
    return (await this.#transport.call("get-egress", { path: this.#path, ...only(options) })).egress;
  }

  /** Replaces its rules. `["@none"]` allows nothing; an empty list is the server's default, which may allow all. */
  async setEgress(rules: string[], options: CallOptions = {}): Promise<string[]> {
    const { egress } = await this.#transport.call("set-egress", { path: this.#path, body: { egress: rules }, ...only(options) });
    this.info = { ...this.info, egress };
    return egress;
  }

  /** What it was allowed and denied. */
  async egressLog(options: CallOptions = {}): Promise<Schemas["EgressLog"]> {
    return this.#transport.call("get-egress-log", { path: this.#path, ...only(options) });
  }

  async clearEgressLog(options: CallOptions = {}): Promise<void> {
    await this.#transport.call("clear-egress-log", { path: this.#path, ...only(options) });
  }

  async bandwidth(options: CallOptions = {}): Promise<Schemas["Bandwidth"]> {
    return this.#transport.call("get-bandwidth", { path: this.#path, ...only(options) });
  }

  /** Adds to its bandwidth quota. */
  async recharge(add_bytes: number, options: CallOptions = {}): Promise<Schemas["Bandwidth"]> {
    return this.#transport.call("recharge-bandwidth", { path: this.#path, body: { add_bytes }, ...only(options) });
  }

  /** The URL of a port, with a token if it requires one. It needs `ingress_enabled`. */
  url(port: number, { signal, ...options }: Omit<Schemas["URLRequest"], "port"> & CallOptions = {}): Promise<Schemas["URL"]> {
    return this.#transport.call("make-url", { path: this.#path, body: { ...options, port }, signal });
  }

  /** Joins a private network, by its id or name. */
  async attachNetwork(network: string, options: CallOptions = {}): Promise<void> {
    await this.#transport.call("attach-network", { path: this.#path, body: { id: network }, ...only(options) });
  }

  async detachNetwork(network: string, options: CallOptions = {}): Promise<void> {
    await this.#transport.call("detach-network", { path: { ...this.#path, network }, ...only(options) });
  }

  /** Mounts a disk, by its id or name. A mount that fails does not throw: see `mount_status`. The same call then tries again. */
  async attachDisk(disk: string, mount_path: string, options: { sub_path?: string } & CallOptions = {}): Promise<Schemas["DiskAttached"]> {
    refuseUnknown(options, ["sub_path", "signal"]);
    return this.#transport.call("attach-disk", { path: this.#path, body: { disk_id: disk, mount_path, sub_path: options.sub_path }, signal: options.signal });
  }

  /** Writes out its open files first. `mount_path` is needed if it is at several. */
  async detachDisk(disk: string, options: { mount_path?: string } & CallOptions = {}): Promise<void> {
    refuseUnknown(options, ["mount_path", "signal"]);
    await this.#transport.call("detach-disk", { path: { ...this.#path, disk }, query: { mount_path: options.mount_path }, signal: options.signal });
  }

  async disks(options: CallOptions = {}): Promise<Schemas["AttachedDisk"][]> {
    return this.#transport.list("list-attached-disks", { path: this.#path, ...only(options) });
  }

  async refresh(options: CallOptions = {}): Promise<SandboxInfo> {
    return (this.info = await this.#transport.call("get-sandbox", { path: this.#path, ...only(options) }));
  }

  /** Changes its labels, lifetime or ingress. Setting or disabling its timeout ends its lease. */
  async edit({ signal, ...body }: EditOptions): Promise<SandboxInfo> {
    const send = async () => (this.info = await this.#transport.call("edit-sandbox", { path: this.#path, body, signal }));
    await (this.#lease && ((body.timeout_minutes ?? body.timeout_seconds) != null || body.disable_timeout) ? this.#lease.replace(send) : send());
    return this.info;
  }

  /** Its console, its monitor's errors and its cause of death. */
  async logs(options: CallOptions = {}): Promise<Schemas["Logs"]> {
    return this.#transport.call("sandbox-logs", { path: this.#path, ...only(options) });
  }

  /** Its statuses, commands, transfers and denied connections, newest first. */
  timeline({ signal, ...query }: FeedOptions = {}): AsyncGenerator<Schemas["Event"], void> {
    return this.#transport.feed("sandbox-timeline", { path: this.#path, query, signal });
  }

  /** Its ancestors, and all that was forked from them. */
  async forkTree(options: CallOptions = {}): Promise<Schemas["ForkTree"]> {
    return this.#transport.call("fork-tree", { path: this.#path, ...only(options) });
  }

  /** Its use of CPU and memory now. It must be running. */
  async metrics(options: CallOptions = {}): Promise<Schemas["SandboxMetrics"]> {
    return this.#transport.call("sandbox-metrics", { path: this.#path, ...only(options) });
  }

  /** Its use of CPU and memory over the last hour. */
  async metricsSeries(options: CallOptions = {}): Promise<Schemas["LoadSeries"]> {
    return this.#transport.call("sandbox-timeseries", { path: this.#path, ...only(options) });
  }

  /** Makes the token that works as an API key for this sandbox alone. Only this answer has it. */
  async createToken(options: CallOptions = {}): Promise<Schemas["NewAccessToken"]> {
    return this.#transport.call("create-token", { path: this.#path, ...only(options) });
  }

  async rotateToken(options: CallOptions = {}): Promise<Schemas["NewAccessToken"]> {
    return this.#transport.call("rotate-token", { path: this.#path, ...only(options) });
  }

  /** Says whether it has an access token. */
  async token(options: CallOptions = {}): Promise<Schemas["AccessToken"]> {
    return this.#transport.call("get-token", { path: this.#path, ...only(options) });
  }

  /** Ends its access token, and the requests that use it. It is no error if there is none. */
  async revokeToken(options: CallOptions = {}): Promise<void> {
    await this.#transport.call("revoke-token", { path: this.#path, ...only(options) });
  }

  async pause(options: CallOptions = {}): Promise<SandboxInfo> {
    return (this.info = await this.#transport.call("pause-sandbox", { path: this.#path, ...only(options) }));
  }

  async resume({ signal, ...body }: Schemas["ResumeBody"] & CallOptions = {}): Promise<SandboxInfo> {
    return (this.info = await this.#transport.call("resume-sandbox", { path: this.#path, body, signal }));
  }

  /** Copies it, with its memory and processes. A fork of a scoped sandbox is in the same scope. */
  async fork(options: ForkOptions = {}): Promise<Sandbox> {
    const [child] = (await this.forkMany(1, options)) as [Sandbox];
    return child;
  }

  /** Makes up to 256 forks, all or none. */
  async forkMany(count: number, { signal, idempotency_key, ...options }: ForkOptions = {}): Promise<Sandbox[]> {
    if ("count" in options || !Number.isInteger(count)) throw new TypeError("give the number of forks as forkMany's first argument");
    if (count === 0) return [];
    const scope = this.#kept ? undefined : this.#tie?.scope;
    const leased = this.#lease?.held === true && (options.timeout_minutes ?? options.timeout_seconds) == null;
    const send = async () => {
      const { children } = await this.#transport.call("fork-sandbox", { path: this.#path, body: { ...options, count }, idempotency_key, signal });
      // A repeated key gives forks that have joined already, and may have left.
      return children.map((info) =>
        scope?.joined.has(info.id) ? handleOf(this.#transport, info) : new Sandbox(this.#transport, info, scope && { scope, leased, root: false }),
      );
    };
    return scope ? scope.change(send) : send();
  }

  /** Saves its state. A snapshot outlives the sandbox and its scope. */
  snapshot({ signal, ...body }: Schemas["SnapshotRequest"] & CallOptions = {}): Promise<Schemas["Snapshot"]> {
    return this.#transport.call("create-snapshot", { path: this.#path, body, signal });
  }

  /** Puts a snapshot's state in its place, by that one's id or name. */
  async rollback(snapshot_id: string, { signal, ...options }: Omit<Schemas["RollbackRequest"], "snapshot_id"> & CallOptions = {}): Promise<SandboxInfo> {
    return (this.info = await this.#transport.call("rollback-sandbox", { path: this.#path, body: { ...options, snapshot_id }, signal }));
  }

  /** Grows its disk, to a multiple of 10240 MiB. */
  async resize(disk_mib: number, options: CallOptions = {}): Promise<SandboxInfo> {
    return (this.info = await this.#transport.call("resize-sandbox", { path: this.#path, body: { disk_mib }, ...only(options) }));
  }

  /** Lets it outlive its scope and this process: it then lasts until `destroy`, or a timeout that you set. */
  async keep(options: CallOptions = {}): Promise<this> {
    const { signal } = only(options);
    if (found.has(this) && this.info.timeout_minutes === LEASE_MINUTES) {
      throw new MayflyError(`sandbox ${this.id} may be on another client's lease, which keep() cannot end; once that client has gone, use edit({ disable_timeout: true })`);
    }
    const leave = async () => {
      if (this.#lease?.held) await this.edit({ disable_timeout: true, signal });
      this.#leaveScope();
      this.#kept = true;
    };
    await (this.#tie && !this.#kept ? this.#tie.scope.change(leave) : leave());
    return this;
  }

  /** It is no error if it has already ended. */
  async destroy(options: CallOptions = {}): Promise<void> {
    this.#lease?.end(); // so that it goes even if this call fails
    this.info = await this.#transport.call("destroy-sandbox", { path: this.#path, ...only(options) });
    this.#leaveScope();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#tie?.root) await this.#tie.scope.close();
    else if (!this.#kept) await this.destroy();
  }

  #leaveScope(): void {
    if (this.#tie?.scope.members.delete(this)) scoped.get(this.#transport)?.delete(this.id);
  }

  #process(info: Schemas["Process"]): Process {
    return new Process(this.#transport, this.id, info);
  }
}
