-- +goose Up

-- The row is the person's only if nothing else uses it, which the next erasure decides.
ALTER TABLE denylist ADD tentative boolean NOT NULL DEFAULT false;
