-- +goose Up
-- What undoes a migration after its file is edited or gone: the file without the SQL of its Up section.
-- Variables are not filled in. NULL until a run has seen the file.
ALTER TABLE etl.migration ADD COLUMN down_sql text;

-- The goose version table whose history a project has taken over.
CREATE TABLE etl.goose_adoption (
    project     text PRIMARY KEY,
    goose_table text NOT NULL UNIQUE,
    last_id     bigint NOT NULL -- its rows up to this id have been adopted
);
