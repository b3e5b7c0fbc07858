-- +goose Up
ALTER TABLE sandboxes ADD COLUMN mounts TEXT NOT NULL DEFAULT 'null'; -- a JSON array

CREATE TABLE disks (
    id                 TEXT PRIMARY KEY, -- sorts by age
    owner              TEXT NOT NULL REFERENCES accounts (id),
    name               TEXT NOT NULL,
    config             TEXT NOT NULL, -- a JSON object
    credentials_sealed BLOB NOT NULL,
    created_at         BIGINT NOT NULL
);
CREATE UNIQUE INDEX disks_name ON disks (owner, name);
