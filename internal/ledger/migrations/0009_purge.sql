-- +goose Up

-- A snapshot may have copied forgotten people to the raw topics, which have not been emptied since.
ALTER TABLE pipelines ADD purge_due boolean NOT NULL DEFAULT false;
