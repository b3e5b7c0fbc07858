-- +goose Up
-- The last of a sandbox's saved states that reached the bucket, and when that was saved.
ALTER TABLE sandboxes ADD COLUMN durable TEXT NOT NULL DEFAULT '';
ALTER TABLE sandboxes ADD COLUMN durable_at BIGINT;
ALTER TABLE sandboxes ADD COLUMN host TEXT NOT NULL DEFAULT '';              -- in a cluster, that of its last VM
ALTER TABLE sandboxes ADD COLUMN node_selector TEXT NOT NULL DEFAULT 'null'; -- a JSON object

ALTER TABLE snapshots ADD COLUMN durable BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE templates ADD COLUMN durable BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE images ADD COLUMN durable BOOLEAN NOT NULL DEFAULT FALSE;

CREATE INDEX sandboxes_durable ON sandboxes (durable) WHERE durable <> '';
CREATE INDEX sandboxes_undurable ON sandboxes (owner) WHERE saved <> '' AND saved <> durable;
CREATE INDEX templates_image ON templates (image);
CREATE INDEX images_image ON images (image);
