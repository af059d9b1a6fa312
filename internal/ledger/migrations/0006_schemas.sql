-- +goose Up
-- The Avro schemas that the clean topics have been written with. An erasure must
-- be able to read every record, whatever has become of the registry.
CREATE TABLE schemas (
    pipeline text NOT NULL REFERENCES pipelines,
    subject  text NOT NULL,
    id       integer NOT NULL,
    schema   text NOT NULL,
    -- The registry still knows it by this id.
    valid    boolean NOT NULL DEFAULT true,
    PRIMARY KEY (pipeline, subject, id)
);
