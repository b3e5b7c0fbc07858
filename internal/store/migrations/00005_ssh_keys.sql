-- +goose Up
ALTER TABLE sandboxes ADD COLUMN ssh_keys TEXT NOT NULL DEFAULT 'null'; -- a JSON array of public keys
