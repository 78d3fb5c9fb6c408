-- +goose Up
ALTER TABLE etl.step_state
    ADD revision       text NOT NULL DEFAULT '', -- changes when the source's catalog shows changes that no cursor would
    ADD layout         text NOT NULL DEFAULT '', -- digest of the columns' exact types and numbers; '' if 0.1 loaded the table
    ADD key_derivation text NOT NULL DEFAULT ''; -- digest of how the key comes from staging
UPDATE etl.step_state SET definition = split_part(definition, '/', 1);

-- Marts no longer refresh by the keys that @changes names.
DROP TABLE etl.touched_keys;

-- The tables in this schema that the loader keeps for a step. One that has a state has it under its own name.
CREATE TABLE etl.private_table (
    name    text PRIMARY KEY,
    project text NOT NULL,
    step    text NOT NULL,
    params  jsonb NOT NULL
);

-- The statements after a file's SELECT that have been applied.
CREATE TABLE etl.step_statement (
    project text NOT NULL,
    step    text NOT NULL,
    digest  text NOT NULL,   -- of the statement
    target  text NOT NULL,   -- the table and columns that it was applied to
    indexes text[] NOT NULL, -- those that it created
    PRIMARY KEY (project, step, digest)
);
