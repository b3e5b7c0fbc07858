-- +goose Up
-- "saved" names the directory that holds a saved state. Rows may share one, and it
-- is deleted once no row names it.
ALTER TABLE sandboxes ADD COLUMN saved TEXT NOT NULL DEFAULT '';
ALTER TABLE sandboxes ADD COLUMN snapshot_id TEXT NOT NULL DEFAULT '';
ALTER TABLE sandboxes ADD COLUMN forked_from TEXT NOT NULL DEFAULT '';
ALTER TABLE sandboxes ADD COLUMN timeout_minutes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN sigterm_before_expiry BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE sandboxes ADD COLUMN sigterm_sent BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE sandboxes ADD COLUMN auto_pause_seconds INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN destroy_idle_seconds INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN spawn_nanos BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN expires_at BIGINT;
ALTER TABLE sandboxes ADD COLUMN paused_at BIGINT;
ALTER TABLE sandboxes ADD COLUMN resumed_at BIGINT;
UPDATE sandboxes SET spawn_nanos = 1000 * (running_at - created_at) WHERE running_at IS NOT NULL;
CREATE INDEX sandboxes_live ON sandboxes (status) WHERE ended_at IS NULL;
CREATE INDEX sandboxes_saved ON sandboxes (saved) WHERE saved <> '';

-- The ends of the logs of the VMs that a sandbox has had.
CREATE TABLE sandbox_logs (
    sandbox_id TEXT PRIMARY KEY REFERENCES sandboxes (id) ON DELETE CASCADE,
    console    BLOB,
    monitor    BLOB
);

CREATE TABLE snapshots (
    id         TEXT PRIMARY KEY, -- sorts by age
    owner      TEXT NOT NULL REFERENCES accounts (id),
    name       TEXT NOT NULL,
    sandbox_id TEXT NOT NULL,
    type       TEXT NOT NULL,
    status     TEXT NOT NULL,
    saved      TEXT NOT NULL,
    shape      TEXT NOT NULL,
    rootfs     TEXT NOT NULL,
    vcpu       INTEGER NOT NULL,
    mem_mib    INTEGER NOT NULL,
    disk_mib   INTEGER NOT NULL,
    size_bytes BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    ready_at   BIGINT
);
CREATE UNIQUE INDEX snapshots_name ON snapshots (owner, name) WHERE name <> '';
CREATE INDEX snapshots_listed ON snapshots (owner, id);
CREATE INDEX snapshots_saved ON snapshots (saved);
