-- +goose Up
-- A row that is pending or building is a job, which a server takes up when it starts.
-- Rows share a name while one is being built to replace another, or has failed to.
CREATE TABLE templates (
    id          TEXT PRIMARY KEY, -- sorts by age
    owner       TEXT NOT NULL REFERENCES accounts (id),
    name        TEXT NOT NULL,
    status      TEXT NOT NULL,
    base        TEXT NOT NULL,
    shape       TEXT NOT NULL,
    start       TEXT NOT NULL,    -- a JSON object, or null
    evictable   BOOLEAN NOT NULL,
    context     TEXT NOT NULL,    -- an upload's id
    attempts    INTEGER NOT NULL,
    image       TEXT NOT NULL,    -- the host's name for it, once it is ready
    size_bytes  BIGINT NOT NULL,
    command     TEXT NOT NULL,    -- a JSON array, or null
    error       TEXT NOT NULL,
    failed_line INTEGER NOT NULL,
    created_at  BIGINT NOT NULL,
    built_at    BIGINT,
    dockerfile  TEXT NOT NULL,
    request     BLOB              -- sealed, since it has credentials; dropped when the build ends
);
CREATE INDEX templates_name ON templates (owner, name);

CREATE TABLE template_logs (
    template_id TEXT NOT NULL REFERENCES templates (id) ON DELETE CASCADE,
    batch       INTEGER NOT NULL,
    lines       TEXT NOT NULL, -- a JSON array
    PRIMARY KEY (template_id, batch)
);

-- What an account has pulled or loaded.
CREATE TABLE images (
    owner      TEXT NOT NULL REFERENCES accounts (id),
    name       TEXT NOT NULL,
    digest     TEXT NOT NULL,
    image      TEXT NOT NULL, -- the host's name for it
    size_bytes BIGINT NOT NULL,
    pulled_at  BIGINT NOT NULL,
    PRIMARY KEY (owner, name)
);
