import type { ExecResult, Reason, Template } from "./types.js";

/** The base of this package's errors. A mistake in a call's arguments is a TypeError instead. */
export class MayflyError extends Error {
  constructor(message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.name = new.target.name;
  }
}

export interface Failure {
  message: string;
  reason: Reason;
  status?: number | undefined;
  errno?: string | undefined;
  request_id?: string | undefined;
  retry_after?: number | undefined;
  oldest_seq?: number | undefined;
}

/** The server refused a request, or failed at it. */
export class ApiError extends MayflyError {
  readonly reason: Reason;
  /** The HTTP status, unless the failure came midway through a stream. */
  readonly status: number | undefined;
  /** The guest's system error, such as ENOENT. */
  readonly errno: string | undefined;
  /** Names the request in the server's log. */
  readonly request_id: string | undefined;
  /** The seconds to wait before trying again, if the server said. */
  readonly retry_after: number | undefined;

  constructor(failure: Failure) {
    super(failure.message);
    this.reason = failure.reason;
    this.status = failure.status;
    this.errno = failure.errno;
    this.request_id = failure.request_id;
    this.retry_after = failure.retry_after;
  }
}

/** The request is malformed, or over a limit. */
export class InvalidError extends ApiError {}
/** The API key is missing or wrong. */
export class UnauthorizedError extends ApiError {}
/** The account has run out of credit. */
export class NoCreditError extends ApiError {}
/** That path, port or action is not allowed. */
export class ForbiddenError extends ApiError {}
/** There is no such sandbox, file or other thing. */
export class NotFoundError extends ApiError {}
/** A wait ran out. */
export class RequestTimeoutError extends ApiError {}
/** A name is in use, or a sandbox is in the wrong state. */
export class ConflictError extends ApiError {}
/** A saved state is damaged, or from another host. */
export class UnrestorableError extends ApiError {}
/** The request's body is over a limit. */
export class TooLargeError extends ApiError {}
/** Too much stayed in progress through every retry. Nothing was done. */
export class BusyError extends ApiError {}
/** It would pass one of the account's quotas. It is not retried. */
export class OverQuotaError extends BusyError {}
/** The account has made too many requests in a minute. Nothing was done. */
export class RateLimitedError extends BusyError {}
/** The host stayed full through every retry. Nothing was done. */
export class NoCapacityError extends ApiError {}
/** The server could not reach its database, its bucket or a host through every retry. */
export class UnavailableError extends ApiError {}
/** The sandbox's VM has died, or does not answer. */
export class GuestUnreachableError extends ApiError {}
/** An image could not be pulled. */
export class RegistryError extends ApiError {}
/** The sandbox's disk, or the host's, is full. */
export class DiskFullError extends ApiError {}

/** Some of the output that was asked for is no longer kept. */
export class OutputExpiredError extends ApiError {
  /** The first piece that is. Go on with `after: oldest_seq - 1`. */
  readonly oldest_seq: number;

  constructor(failure: Failure) {
    super(failure);
    this.oldest_seq = failure.oldest_seq ?? 1;
  }
}

const classes = new Map<Reason, typeof ApiError>([
  ["invalid", InvalidError],
  ["too_large", TooLargeError],
  ["unauthorized", UnauthorizedError],
  ["no_credit", NoCreditError],
  ["forbidden", ForbiddenError],
  ["not_found", NotFoundError],
  ["conflict", ConflictError],
  ["request_timeout", RequestTimeoutError],
  ["unrestorable", UnrestorableError],
  ["busy", BusyError],
  ["over_quota", OverQuotaError],
  ["rate_limited", RateLimitedError],
  ["no_capacity", NoCapacityError],
  ["unavailable", UnavailableError],
  ["guest_unreachable", GuestUnreachableError],
  ["registry", RegistryError],
  ["disk_full", DiskFullError],
  ["output_offset_expired", OutputExpiredError],
]);

export function apiError(failure: Failure): ApiError {
  return new (classes.get(failure.reason) ?? ApiError)(failure);
}

/** No whole answer came from Mayfly. */
export class ConnectionError extends MayflyError {
  /** The system's code, such as ECONNREFUSED, or HTTP_502 and the like for an answer that is not Mayfly's. */
  readonly code: string;
  /** If true, the call may have had its effect. */
  readonly sent: boolean;

  constructor(message: string, details: { code: string; sent: boolean; cause?: unknown }) {
    super(message, "cause" in details ? { cause: details.cause } : {});
    this.code = details.code;
    this.sent = details.sent;
  }
}

const SHOWN_OUTPUT = 2000;

function ending(result: ExecResult): string {
  if (result.error) return `did not start: ${result.error}`;
  if (result.timed_out) return "timed out";
  if (result.oom_killed) return "ran out of memory";
  return result.signal ? `was ended by ${result.signal}` : `exited with ${result.exit_code}`;
}

/** A command that was run with `check` did not exit with 0. */
export class CommandError extends MayflyError {
  constructor(readonly result: ExecResult) {
    super(`the command ${ending(result)}\n${(result.stderr || result.stdout).slice(-SHOWN_OUTPUT)}`.trimEnd());
  }
}

/** A template's build failed. */
export class BuildError extends MayflyError {
  constructor(readonly template: Template) {
    super(`the build of ${template.name} failed: ${template.error ?? "see its log"}`);
  }
}
