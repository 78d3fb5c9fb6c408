-- +goose Up
CREATE SCHEMA IF NOT EXISTS dwh;

CREATE TABLE dwh.orders (
    id         bigint PRIMARY KEY,
    total      numeric(10,2) NOT NULL,
    is_gift    boolean NOT NULL,
    updated_at timestamptz NOT NULL
);

CREATE TABLE dwh.payments (
    order_id bigint NOT NULL,
    paid_on  date NOT NULL,
    amount   numeric(10,2) NOT NULL,
    _file    text NOT NULL
);
CREATE INDEX ON dwh.payments (_file);

-- +goose Down
DROP TABLE dwh.payments, dwh.orders;
