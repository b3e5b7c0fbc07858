-- +goose Up
-- The Idempotency-Key of the create or fork that made a sandbox, and that request's digest,
-- which is sealed since the request has secrets.
ALTER TABLE sandboxes ADD COLUMN request_key TEXT NOT NULL DEFAULT '';
ALTER TABLE sandboxes ADD COLUMN request_digest BLOB;
CREATE INDEX sandboxes_request ON sandboxes (owner, request_key) WHERE request_key <> '';
