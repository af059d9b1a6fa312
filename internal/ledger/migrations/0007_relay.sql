-- +goose Up

-- For a connector that someone else runs: the stream at whose start the relay took
-- its place in that connector's topics, or 0, and whether it is to be reading them.
ALTER TABLE pipelines
    ADD relay_stream  integer NOT NULL DEFAULT 0,
    ADD relay_running boolean NOT NULL DEFAULT false;
