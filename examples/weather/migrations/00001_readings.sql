-- +goose Up
CREATE SCHEMA IF NOT EXISTS dwh;

CREATE TABLE dwh.readings (
    station int,
    read_at timestamp,
    celsius numeric(4,1),
    PRIMARY KEY (station, read_at)
);

-- +goose Down
DROP TABLE dwh.readings;
