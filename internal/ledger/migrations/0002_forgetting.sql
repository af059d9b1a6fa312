-- +goose Up
ALTER TABLE pipelines
    -- Raised by each addition to the denylist, and by each removal from it.
    ADD list_version bigint NOT NULL DEFAULT 0,
    ADD list_resets  bigint NOT NULL DEFAULT 0,
    -- An erasure has found rows, and has yet to clear them from the clean topics.
    ADD scrub_due    boolean NOT NULL DEFAULT false;

CREATE TABLE denylist (
    pipeline      text NOT NULL REFERENCES pipelines,
    token         bytea NOT NULL,
    -- The token of the forgotten person whom this row is, or belongs to.
    subject       bytea NOT NULL,
    subject_table text NOT NULL,
    table_name    text NOT NULL,
    scheme        text NOT NULL,
    version       bigint NOT NULL,
    -- The masked key, sealed, until what hangs from it has been erased.
    sealed_key    bytea,
    -- The erasure that is running has taken it up.
    claimed       boolean NOT NULL DEFAULT false,
    PRIMARY KEY (pipeline, token, subject)
);
CREATE INDEX ON denylist (pipeline, version);
CREATE INDEX ON denylist (pipeline, subject);
CREATE INDEX ON denylist (pipeline) WHERE sealed_key IS NOT NULL;

CREATE TABLE subject_keys (
    pipeline text NOT NULL REFERENCES pipelines,
    subject  bytea NOT NULL,
    scheme   text NOT NULL,
    sealed   bytea NOT NULL,
    PRIMARY KEY (pipeline, subject)
);

CREATE TABLE requests (
    id              uuid PRIMARY KEY,
    pipeline        text NOT NULL REFERENCES pipelines,
    -- received, erasing, blocked; then done, no_match, ambiguous or lifted.
    stage           text NOT NULL DEFAULT 'received',
    subject_table   text NOT NULL,
    by_column       text NOT NULL,
    -- The identifier and the keys that it matched, sealed, until the request closes.
    sealed          bytea,
    subjects        bytea[] NOT NULL DEFAULT '{}',
    delete_source   boolean NOT NULL,
    all_matches     boolean NOT NULL,
    requested_by    text NOT NULL,
    -- Keyed hashes of the caller's idempotency key, and of what it asked with that key.
    idempotency_key text,
    fingerprint     text NOT NULL,
    step            text NOT NULL DEFAULT '',
    reason          text NOT NULL DEFAULT '',
    -- Why the source would not delete the rows.
    refusal         text NOT NULL DEFAULT '',
    found           jsonb NOT NULL DEFAULT '{}',
    created_at      timestamptz NOT NULL DEFAULT now(),
    closed_at       timestamptz,
    UNIQUE (pipeline, idempotency_key)
);
CREATE INDEX ON requests (pipeline, created_at, id);
CREATE INDEX ON requests (pipeline) WHERE closed_at IS NULL;

CREATE TABLE receipts (
    pipeline  text NOT NULL REFERENCES pipelines,
    sequence  bigint NOT NULL,
    request   uuid NOT NULL UNIQUE REFERENCES requests,
    -- The very bytes that were signed.
    body      text NOT NULL,
    signature bytea NOT NULL,
    PRIMARY KEY (pipeline, sequence)
);

CREATE TABLE audit (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    pipeline      text NOT NULL REFERENCES pipelines,
    action        text NOT NULL,
    actor         text NOT NULL,
    subject_table text NOT NULL,
    subject       bytea NOT NULL,
    reason        text NOT NULL,
    created_at    timestamptz NOT NULL DEFAULT now()
);
