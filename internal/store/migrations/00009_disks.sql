-- +goose Up
ALTER TABLE sandboxes ADD COLUMN mounts TEXT NOT NULL DEFAULT 'null'; -- a JSON array
