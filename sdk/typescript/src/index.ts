/// <reference types="node" preserve="true" />
export { type Batch, type ClientOptions, type CreateOptions, type ListOptions, Mayfly, type ScoreOptions } from "./client.js";
export type { Command, ExecOptions, StreamOptions } from "./command.js";
export {
  ApiError,
  BuildError,
  BusyError,
  CommandError,
  ConflictError,
  ConnectionError,
  DiskFullError,
  ForbiddenError,
  GuestUnreachableError,
  InvalidError,
  MayflyError,
  NoCapacityError,
  NoCreditError,
  NotFoundError,
  OutputExpiredError,
  OverQuotaError,
  RateLimitedError,
  RegistryError,
  RequestTimeoutError,
  TooLargeError,
  UnauthorizedError,
  UnavailableError,
  UnrestorableError,
} from "./errors.js";
export type { Files, ReadOptions, WriteOptions } from "./files.js";
export type { Process, ProcessOutput, SpawnOptions } from "./process.js";
export type { EditOptions, ForkOptions, Sandbox } from "./sandbox.js";
export type { Shell, ShellOptions } from "./shell.js";
export type { TemplateOptions } from "./templates.js";
export type * from "./types.js";
