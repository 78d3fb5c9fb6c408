-- +goose Up
-- How a step is refreshed incrementally. A row commits with the step's table and private tables.
CREATE TABLE etl.refresh_state (
    project text NOT NULL,
    step    text NOT NULL,
    params  jsonb NOT NULL,
    state   jsonb NOT NULL,
    PRIMARY KEY (project, step, params)
);

-- The tables whose changes a step follows, and how far it has.
CREATE TABLE etl.change_reader (
    project text NOT NULL,
    step    text NOT NULL,
    params  jsonb NOT NULL,
    input   text NOT NULL,
    counter text NOT NULL,
    columns text[] NOT NULL,
    PRIMARY KEY (project, step, params, input),
    FOREIGN KEY (project, step, params) REFERENCES etl.refresh_state ON DELETE CASCADE
);

-- One row for each write of such a table. Its old and new rows are in the table of that name in this schema.
CREATE TABLE etl.change_log (
    name           text PRIMARY KEY,
    input          text NOT NULL,
    counter_before text NOT NULL,
    counter_after  text NOT NULL,
    row_count      bigint NOT NULL,
    columns        text[] NOT NULL,
    updates        boolean NOT NULL, -- an old and a new row may be of one row of the table
    position       bigint NOT NULL   -- among the input's
);
