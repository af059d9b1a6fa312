-- +goose Up
ALTER TABLE pipelines
    -- Where the stream's slot was last seen, and since when.
    ADD slot_position bigint NOT NULL DEFAULT 0,
    ADD slot_moved_at timestamptz NOT NULL DEFAULT now();

ALTER TABLE plans
    -- The plan has been in force, so ClickHouse may hold rows that it masked.
    ADD activated  boolean NOT NULL DEFAULT false,
    -- A later plan has dropped or taken over its tables.
    ADD superseded boolean NOT NULL DEFAULT false;
UPDATE plans SET activated = true WHERE retired OR version IN (SELECT plan_version FROM pipelines);

-- The rows of earlier epochs must leave the disks, once the snapshot is complete.
ALTER TABLE snapshots ADD erase boolean NOT NULL DEFAULT false;

ALTER TABLE requests
    ADD step_at timestamptz NOT NULL DEFAULT now(),
    -- Raised when a lift takes someone out of the request.
    ADD lifts   integer NOT NULL DEFAULT 0;

-- Each topic as Lethe last accepted it.
CREATE TABLE topics (
    pipeline   text NOT NULL REFERENCES pipelines,
    topic      text NOT NULL,
    id         text NOT NULL,
    partitions integer NOT NULL,
    PRIMARY KEY (pipeline, topic)
);

-- The last verification of each table.
CREATE TABLE verifications (
    pipeline    text NOT NULL REFERENCES pipelines,
    table_name  text NOT NULL,
    differing   bigint NOT NULL,
    -- The masked keys of the rows that differ, sealed. An erasure wipes them.
    sealed      bytea,
    verified_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (pipeline, table_name)
);
