-- Times are microseconds since the Unix epoch.

-- +goose Up
CREATE TABLE accounts (
    id         TEXT PRIMARY KEY,
    created_at BIGINT NOT NULL
);

CREATE TABLE api_keys (
    hash       TEXT PRIMARY KEY, -- SHA-256, in hex; the key itself is never stored
    owner      TEXT NOT NULL REFERENCES accounts (id),
    name       TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);

CREATE TABLE sandboxes (
    id            TEXT PRIMARY KEY, -- sorts by age
    owner         TEXT NOT NULL REFERENCES accounts (id),
    kind          TEXT NOT NULL,
    name          TEXT NOT NULL,
    status        TEXT NOT NULL,
    status_reason TEXT NOT NULL,
    generation    BIGINT NOT NULL,
    shape         TEXT NOT NULL,
    rootfs        TEXT NOT NULL,
    region        TEXT NOT NULL,
    vcpu          INTEGER NOT NULL,
    mem_mib       INTEGER NOT NULL,
    disk_mib      INTEGER NOT NULL,
    labels        TEXT NOT NULL, -- a JSON object
    env_names     TEXT NOT NULL, -- a JSON array
    env_sealed    BLOB,          -- encrypted; cleared when the sandbox ends
    created_at    BIGINT NOT NULL,
    running_at    BIGINT,
    ended_at      BIGINT
);
CREATE UNIQUE INDEX sandboxes_live_name ON sandboxes (owner, name) WHERE ended_at IS NULL;
-- The judge's ended sandboxes, one for each program, are never listed.
CREATE INDEX sandboxes_listed ON sandboxes (owner, id) WHERE kind = 'user' OR ended_at IS NULL;

-- One row for each change of status, written in that change's transaction.
CREATE TABLE sandbox_events (
    id         INTEGER PRIMARY KEY,
    owner      TEXT NOT NULL,
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    status     TEXT NOT NULL,
    reason     TEXT NOT NULL,
    at         BIGINT NOT NULL
);
CREATE INDEX sandbox_events_by_sandbox ON sandbox_events (sandbox_id);
