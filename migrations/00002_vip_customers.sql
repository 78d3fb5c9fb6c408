-- +goose Up
CREATE SCHEMA IF NOT EXISTS marts;

CREATE TABLE marts.vip_customers (
    customer_id bigint PRIMARY KEY,
    vip_since   date NOT NULL
);

-- +goose Down
DROP TABLE marts.vip_customers;
