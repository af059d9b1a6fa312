-- +goose Up
-- A table under `snapshot: false` lacks rows or columns from before it began, until it is backfilled.
ALTER TABLE snapshots ADD COLUMN partial boolean NOT NULL DEFAULT false;
