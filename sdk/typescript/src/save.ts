import { randomUUID } from "node:crypto";
import { chmod, mkdir, realpath, rename, rm, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";

import { ignore } from "./arguments.js";
import type { Answer } from "./exchange.js";

/** Leaves a local path with its old file or all of the new one. It follows a link, and keeps an old file's mode. */
export async function save(answer: Answer, path: string, mode: number): Promise<void> {
  try {
    await replace(answer.chunks(), path, mode);
  } finally {
    answer.hangUp();
  }
}

async function replace(content: AsyncIterable<Buffer>, path: string, mode: number): Promise<void> {
  const old = await stat(path).catch(ignore);
  if (old && !old.isFile()) return writeFile(path, content); // such as /dev/stdout
  const target = old ? await realpath(path) : path;
  const aside = join(dirname(target), `.mayfly-${randomUUID()}`);
  await mkdir(dirname(target), { recursive: true });
  try {
    await writeFile(aside, content, { flag: "wx", mode: (old?.mode ?? mode) & 0o777 });
    if (old) await chmod(aside, old.mode & 0o777);
    await rename(aside, target);
  } finally {
    await rm(aside, { force: true });
  }
}
