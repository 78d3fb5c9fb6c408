-- +goose Up
CREATE TABLE etl.run_log (
    run_id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project     text NOT NULL,
    job         text,
    kind        text NOT NULL,
    params      jsonb NOT NULL,
    status      text NOT NULL CHECK (status IN ('running', 'ok', 'skipped', 'failed', 'interrupted')),
    started_at  timestamptz NOT NULL,
    finished_at timestamptz,
    duration    interval GENERATED ALWAYS AS (finished_at - started_at) STORED,
    error       text
);
CREATE INDEX ON etl.run_log (project, run_id);
CREATE INDEX ON etl.run_log (project, job, run_id);
CREATE INDEX ON etl.run_log (project) WHERE status = 'running';

CREATE TABLE etl.step_log (
    run_id       bigint NOT NULL REFERENCES etl.run_log ON DELETE CASCADE,
    step         text NOT NULL,
    status       text NOT NULL CHECK (status IN ('running', 'ok', 'skipped', 'failed', 'interrupted')),
    started_at   timestamptz NOT NULL,
    finished_at  timestamptz,
    duration     interval GENERATED ALWAYS AS (finished_at - started_at) STORED,
    rows_read    bigint NOT NULL DEFAULT 0,
    rows_deleted bigint NOT NULL DEFAULT 0,
    rows_written bigint NOT NULL DEFAULT 0,
    detail       jsonb NOT NULL DEFAULT '{}',
    error        text,
    PRIMARY KEY (run_id, step)
);
CREATE INDEX ON etl.step_log (step, run_id);

-- What a table was last loaded from. A row commits with the rows that it describes.
CREATE TABLE etl.step_state (
    project       text NOT NULL,
    step          text NOT NULL,
    params        jsonb NOT NULL,
    staging       text NOT NULL,    -- the step whose cursor the watermark follows, or ''
    watermark     text NOT NULL,    -- '' reads from the beginning
    held_value    text NOT NULL,    -- a later watermark, safe once held_by have ended
    held_by       text[] NOT NULL,
    source        text NOT NULL,    -- identity of the source database and cursor
    definition    text NOT NULL,    -- digest of the SQL and settings
    inputs        jsonb NOT NULL,   -- version of each other table, view and function read
    table_life    text NOT NULL,    -- changes when the table is truncated or recreated
    table_version text NOT NULL,    -- changes with every write
    has_rows      boolean NOT NULL,
    repeated_keys boolean NOT NULL, -- the source had several rows for one key
    unmatched     boolean NOT NULL, -- some rows found no match in a lookup
    kept_edit     boolean NOT NULL, -- some rows predate an edit of the SQL
    loaded_at     timestamptz NOT NULL,
    PRIMARY KEY (project, step, params)
);

-- Which project fills a table, and whether the loader created it.
CREATE TABLE etl.step_table (
    step    text PRIMARY KEY,
    project text,
    created boolean NOT NULL DEFAULT false
);

-- Unlogged like the staging tables, so that a crash empties both together.
CREATE UNLOGGED TABLE etl.extract (
    step  text PRIMARY KEY,
    token text NOT NULL,
    -- For all of a step's files: what they were, and what was read, so that it need not be read again.
    listing text,
    outcome jsonb
);

-- Which parameter values loaded a key, kept once a table has been loaded with several.
CREATE TABLE etl.row_owner (
    step     text NOT NULL,
    key_hash uuid NOT NULL,
    owner    text NOT NULL,
    PRIMARY KEY (step, key_hash)
);

-- The source rows that a key was loaded from, for @lookups = "as_loaded".
CREATE TABLE etl.row_source (
    step        text NOT NULL,
    key_hash    uuid NOT NULL,
    source_hash uuid NOT NULL,
    unmatched   bigint NOT NULL, -- a bit for each lookup in which it found no match
    PRIMARY KEY (step, key_hash)
);

-- Through JSON, so that a wider type or a new empty column leaves the hash alone.
-- +goose StatementBegin
CREATE FUNCTION etl.row_hash(r record) RETURNS uuid LANGUAGE plpgsql STABLE PARALLEL SAFE SET TimeZone = 'UTC' AS $$
BEGIN
    RETURN left(encode(sha256(convert_to(jsonb_strip_nulls(to_jsonb(r))::text, 'UTF8')), 'hex'), 32)::uuid;
END $$;
-- +goose StatementEnd

-- The same on every node of a Citus cluster, whatever its settings.
-- +goose StatementBegin
CREATE FUNCTION etl.row_digest(r record) RETURNS bytea LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET TimeZone = 'UTC' SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' SET extra_float_digits = 3 SET bytea_output = 'hex' SET lc_monetary = 'C' AS $$
BEGIN
    RETURN sha256(textsend(r::text));
END $$;
-- +goose StatementEnd

-- Counts writes to the tables that steps read. Writers only append, so they never
-- wait for each other, and the sums are exact in every snapshot.
CREATE TABLE etl.table_change (
    relid       oid NOT NULL,
    writes      bigint NOT NULL,
    truncations bigint NOT NULL
);
CREATE INDEX ON etl.table_change (relid);

-- +goose StatementBegin
CREATE FUNCTION etl.note_change() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO etl.table_change VALUES (TG_RELID, 1, (TG_OP = 'TRUNCATE')::int);
    RETURN NULL;
END $$;
-- +goose StatementEnd

-- The goose version table of every project.
CREATE TABLE etl.migration (
    project    text NOT NULL,
    version    bigint NOT NULL,
    file       text NOT NULL,
    checksum   text NOT NULL,
    applied_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (project, version)
);

-- What the migrations made, to be checked against the catalog.
CREATE TABLE etl.migration_object (
    project text NOT NULL,
    object  text NOT NULL,
    file    text NOT NULL,
    PRIMARY KEY (project, object)
);

-- What is done and due. The next due time is the schedule's first after done_to.
CREATE TABLE etl.job (
    project    text NOT NULL,
    job        text NOT NULL,
    timetable  text NOT NULL,
    done_to    timestamptz NOT NULL,
    alerted    text NOT NULL DEFAULT '', -- the last alert, until the job recovers
    alerted_at timestamptz,
    PRIMARY KEY (project, job)
);

-- Runs asked for over HTTP. A row goes when a run that started after it has ended.
CREATE TABLE etl.job_request (
    project      text NOT NULL,
    job          text NOT NULL,
    params       jsonb NOT NULL,
    requested_at timestamptz NOT NULL,
    PRIMARY KEY (project, job, params)
);

-- How far each unfinished backfill has come.
CREATE TABLE etl.backfill (
    project     text NOT NULL,
    signature   text NOT NULL,
    chunks_done integer NOT NULL,
    PRIMARY KEY (project, signature)
);

-- Indexes that a backfill into an empty table has dropped until its end.
CREATE TABLE etl.deferred_index (
    project    text NOT NULL,
    step       text NOT NULL,
    definition text NOT NULL,
    PRIMARY KEY (project, step, definition)
);

-- +goose StatementBegin
CREATE FUNCTION etl.try_cast(value text, INOUT result anyelement) LANGUAGE plpgsql STABLE AS $$
BEGIN
    result := value;
EXCEPTION WHEN data_exception THEN
END $$;
-- +goose StatementEnd

-- The files that a dwh table has loaded. It commits with the table's rows.
CREATE TABLE etl.file_ledger (
    project text NOT NULL,
    step    text NOT NULL,
    params  jsonb NOT NULL,
    file    text NOT NULL,
    size    bigint NOT NULL,
    stamp   text NOT NULL,
    digest  text NOT NULL,
    PRIMARY KEY (project, step, params, file),
    FOREIGN KEY (project, step, params) REFERENCES etl.step_state ON DELETE CASCADE
);

-- Rows of files that were set aside under @max_rejects.
CREATE TABLE etl.rejects (
    run_id      bigint NOT NULL REFERENCES etl.run_log ON DELETE CASCADE,
    step        text NOT NULL,
    file        text NOT NULL,
    line        bigint NOT NULL,
    column_name text,
    error       text NOT NULL,
    row_text    text NOT NULL,
    PRIMARY KEY (run_id, step, file, line)
);

-- The keys of a mart that one write of an input touched. The mart can be refreshed
-- by key only if these lead without a gap from the version that it last saw to the present one.
CREATE TABLE etl.touched_keys (
    step           text NOT NULL,
    input          text NOT NULL,
    version_before text NOT NULL,
    version_after  text NOT NULL,
    expression     text NOT NULL,
    keys           jsonb NOT NULL, -- for each key column, its distinct values as text
    PRIMARY KEY (step, input, version_before)
);
