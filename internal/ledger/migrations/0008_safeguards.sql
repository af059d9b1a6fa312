-- +goose Up

-- How often a sink has stalled with rows in hand, since ClickHouse was last searched for the forgotten.
ALTER TABLE pipelines ADD recalls_due integer NOT NULL DEFAULT 0;

-- How many people the caller has confirmed, or 0 if all_matches alone decides.
ALTER TABLE requests ADD max_matches integer NOT NULL DEFAULT 0;
