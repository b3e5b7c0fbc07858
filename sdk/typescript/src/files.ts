import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { rename, rm, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { Readable } from "node:stream";

import { toArchive, toPayload } from "./arguments.js";
import { ApiError } from "./errors.js";
import type { Answer } from "./exchange.js";
import { tar } from "./tar.js";
import type { Transport } from "./transport.js";
import type { Archive, CallOptions, Content, FileInfo, Schemas } from "./types.js";

const PERMISSIONS = 0o777;

export interface WriteOptions extends CallOptions {
  /** Permission bits, such as 0o755. */
  mode?: number | undefined;
  /** The owner: a name or uid, optionally with :group. The image's USER, or root, if absent. */
  user?: string | undefined;
}

/** A sandbox's files. A path is absolute, or relative to the image's WORKDIR. */
export class Files {
  readonly #transport: Transport;
  readonly #id: string;

  constructor(transport: Transport, id: string) {
    this.#transport = transport;
    this.#id = id;
  }

  read(path: string, options: CallOptions = {}): Promise<Buffer> {
    return this.#transport.bytes("download", this.#at(path, options));
  }

  /** Reads UTF-8. */
  async readText(path: string, options: CallOptions = {}): Promise<string> {
    return (await this.read(path, options)).toString();
  }

  /** The stream ends only if all of the file came. */
  async stream(path: string, options: CallOptions = {}): Promise<Readable> {
    return readable(await this.#transport.open("download", this.#at(path, options)));
  }

  /** Writes a file, whole or not at all, and makes its parents. */
  async write(path: string, content: Content, { mode, ...options }: WriteOptions = {}): Promise<Schemas["Upload"]> {
    return this.#transport.call("upload", { ...this.#at(path, { ...options, mode: mode?.toString(8) }), payload: toPayload(content) });
  }

  /** Copies a local file to `path`, or a local directory's contents into it, with their permission bits. */
  async upload(localPath: string, path: string, options: WriteOptions = {}): Promise<Schemas["Upload"]> {
    const local = await stat(localPath);
    if (local.isDirectory()) return this.uploadArchive(path, tar(localPath), options);
    return this.write(path, createReadStream(localPath), { ...options, mode: options.mode ?? local.mode & PERMISSIONS });
  }

  /** Copies a file out, whole or not at all, with its permission bits less the umask. */
  async download(path: string, localPath: string, options: CallOptions = {}): Promise<void> {
    const aside = join(dirname(localPath), `.mayfly-${randomUUID()}`);
    const answer = await this.#transport.open("download", this.#at(path, options));
    try {
      const mode = parseInt(answer.header("x-file-mode") ?? "644", 8) & PERMISSIONS;
      await writeFile(aside, answer.chunks(), { flag: "wx", mode });
      await rename(aside, localPath);
    } finally {
      answer.hangUp();
      await rm(aside, { force: true });
    }
  }

  /** A directory's contents as tar. The sandbox wrote it, so extract it as you would a stranger's. */
  async downloadArchive(dir: string, options: CallOptions = {}): Promise<Readable> {
    return readable(await this.#transport.open("download-archive", this.#at(dir, options)));
  }

  /** Extracts a tar archive into a directory, which it makes. */
  async uploadArchive(dir: string, archive: Archive, options: Omit<WriteOptions, "mode"> = {}): Promise<Schemas["Upload"]> {
    return this.#transport.call("upload-archive", { ...this.#at(dir, options), payload: toArchive(archive) });
  }

  /** Describes a file, or a link itself. */
  stat(path: string, options: CallOptions = {}): Promise<FileInfo> {
    return this.#transport.call("stat", this.#at(path, options));
  }

  async exists(path: string, options: CallOptions = {}): Promise<boolean> {
    try {
      await this.stat(path, options);
      return true;
    } catch (error) {
      if (error instanceof ApiError && (error.errno === "ENOENT" || error.errno === "ENOTDIR")) return false;
      throw error;
    }
  }

  /** Lists a directory, by name. */
  list(dir: string, options: CallOptions = {}): Promise<FileInfo[]> {
    return this.#transport.list("list-files", this.#at(dir, options));
  }

  /** Makes a directory and its parents, unless it exists. */
  mkdir(dir: string, { mode, ...options }: WriteOptions = {}): Promise<FileInfo> {
    return this.#transport.call("mkdir", this.#at(dir, { ...options, mode: mode?.toString(8) }));
  }

  /** Removes a file, a link or an empty directory, or with `recursive` a tree. */
  async remove(path: string, options: CallOptions & { recursive?: boolean } = {}): Promise<void> {
    await this.#transport.call("remove", this.#at(path, options));
  }

  #at<T extends CallOptions>(path: string, { signal, ...query }: T) {
    return { path: { id: this.#id }, query: { ...query, path, permissive: true }, signal };
  }
}

function readable(answer: Answer): Readable {
  const chunks = answer.chunks();
  return new Readable({
    read() {
      chunks.next().then(
        ({ done, value }) => this.push(done ? null : value),
        (error: unknown) => this.destroy(error as Error),
      );
    },
    destroy(error, done) {
      answer.hangUp();
      done(error);
    },
  });
}
