-- +goose Up
CREATE TABLE pipelines (
    name            text PRIMARY KEY,
    secret_check    text NOT NULL,
    -- The plan in force, or 0.
    plan_version    bigint NOT NULL DEFAULT 0,
    -- The highest epoch given out. It never goes back.
    epoch           integer NOT NULL DEFAULT 0,
    -- The epoch that names the streaming connector and its slot, or 0.
    stream          integer NOT NULL DEFAULT 0,
    -- The epoch that this connector stamps on its records.
    stream_epoch    integer NOT NULL DEFAULT 0,
    -- The workflow run that may change the pipeline now, or ''.
    holder_kind     text NOT NULL DEFAULT '',
    holder_workflow text NOT NULL DEFAULT '',
    holder_run      text NOT NULL DEFAULT ''
);

CREATE TABLE plans (
    pipeline   text NOT NULL REFERENCES pipelines,
    version    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    plan       jsonb NOT NULL,
    -- Teardown has removed this plan's topics.
    retired    boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE salts (
    pipeline    text NOT NULL REFERENCES pipelines,
    fingerprint text NOT NULL,
    sealed      bytea NOT NULL,
    PRIMARY KEY (pipeline, fingerprint)
);

CREATE TABLE snapshots (
    pipeline   text NOT NULL REFERENCES pipelines,
    table_name text NOT NULL,
    -- The epoch of the table's last complete snapshot.
    epoch      integer NOT NULL DEFAULT 0,
    -- Why the table needs a snapshot, or ''. One above due_epoch settles it.
    due        text NOT NULL DEFAULT '',
    due_epoch  integer NOT NULL DEFAULT 0,
    -- The pipeline should start that snapshot by itself.
    automatic  boolean NOT NULL DEFAULT false,
    PRIMARY KEY (pipeline, table_name)
);

-- How far Lethe itself has trimmed each raw partition.
CREATE TABLE trims (
    pipeline     text NOT NULL REFERENCES pipelines,
    topic        text NOT NULL,
    partition    integer NOT NULL,
    kafka_offset bigint NOT NULL,
    PRIMARY KEY (pipeline, topic, partition)
);

CREATE TABLE quarantine (
    pipeline     text NOT NULL REFERENCES pipelines,
    topic        text NOT NULL,
    partition    integer NOT NULL,
    kafka_offset bigint NOT NULL,
    epoch        integer NOT NULL,
    table_name   text NOT NULL,
    reason       text NOT NULL,
    -- The record may have been a snapshot's.
    snapshot     boolean NOT NULL,
    created_at   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (pipeline, topic, partition, kafka_offset, epoch)
);
