import { only, refuseUnknown, toArchive } from "./arguments.js";
import { BuildError, ConnectionError } from "./errors.js";
import { routes } from "./generated/routes.js";
import { backOff, type Transport } from "./transport.js";
import type { Archive, CallOptions, Schemas, Template } from "./types.js";

export interface TemplateOptions extends Omit<Schemas["TemplateBody"], "context">, CallOptions {
  /** For COPY and ADD: a tar archive, which may be compressed. */
  context?: Archive | undefined;
}

interface WaitOptions extends CallOptions {
  /** Is given each line of the build's log, from the first. */
  on_log?: ((line: string) => void) | undefined;
}

/** Images that are built from Dockerfiles, by id or name. Give either as a create's `rootfs`. */
export class Templates {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** `create`, and then `wait`. Aborting leaves the build running; `delete` ends it. */
  async build({ on_log, ...options }: TemplateOptions & WaitOptions): Promise<Template> {
    const { id } = await this.create(options);
    return this.wait(id, { on_log, signal: options.signal });
  }

  /** Begins a build. */
  async create({ context, signal, ...body }: TemplateOptions): Promise<Template> {
    const payload = context === undefined ? undefined : toArchive(context);
    refuseUnknown(body, routes["create-template"].fields); // before a long upload
    const blob = payload && (await this.#transport.call("upload-blob", { payload, signal }));
    return this.#transport.call("create-template", { body: { ...body, context: blob?.id }, signal });
  }

  /** Waits for a build to end, and throws a BuildError if it failed. */
  async wait(template: string, options: WaitOptions = {}): Promise<Template> {
    refuseUnknown(options, ["on_log", "signal"]);
    const { on_log, signal } = options;
    const { id } = await this.get(template, { signal }); // a name may pass to a later build
    for await (const line of this.#follow(id, signal)) on_log?.(line);
    const built = await this.get(id, { signal });
    if (built.status !== "ready") throw new BuildError(built);
    return built;
  }

  /** Gives each line of a build's log once, until the build ends. After a broken connection the log starts again. */
  async *#follow(id: string, signal?: AbortSignal): AsyncGenerator<string> {
    for (let passed = 0, failures = 0; ; ) {
      const { frames } = await this.#transport.lines("template-logs", { path: { template: id }, query: { follow: true }, signal });
      try {
        let seen = 0;
        for await (const frame of frames) {
          if (frame.final) return;
          if (frame.hb || ++seen <= passed) continue;
          [passed, failures] = [seen, 0];
          yield frame.line ?? "";
        }
      } catch (error) {
        if (!(error instanceof ConnectionError) || failures++ >= this.#transport.retries) throw error;
      }
      await backOff(failures, signal);
    }
  }

  /** Its log so far: that of every attempt, or of one. */
  async logs(template: string, options: CallOptions & { attempt?: number } = {}): Promise<string> {
    refuseUnknown(options, ["attempt", "signal"]);
    const { attempt, signal } = options;
    return (await this.#transport.bytes("template-logs", { path: { template }, query: { attempt }, signal })).toString();
  }

  async list(options: CallOptions = {}): Promise<Template[]> {
    return this.#transport.list("list-templates", { ...only(options) });
  }

  /** Describes one, with its Dockerfile. A name means its newest build. */
  async get(template: string, options: CallOptions = {}): Promise<Template> {
    return this.#transport.call("get-template", { path: { template }, query: { include: "dockerfile" }, ...only(options) });
  }

  /** Deletes it and ends its build; by name, every build of it. */
  async delete(template: string, options: CallOptions = {}): Promise<void> {
    await this.#transport.call("delete-template", { path: { template }, ...only(options) });
  }
}
