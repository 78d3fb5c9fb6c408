-- +goose Up
CREATE SCHEMA IF NOT EXISTS dwh;

CREATE TABLE dwh.tickets (
    id         bigint PRIMARY KEY,
    subject    text,
    requester  text,
    updated_at timestamptz NOT NULL
);

-- +goose Down
DROP TABLE dwh.tickets;
