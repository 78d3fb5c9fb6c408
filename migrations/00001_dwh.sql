-- +goose Up
CREATE SCHEMA IF NOT EXISTS dwh;

-- +goose StatementBegin
CREATE FUNCTION dwh.clean_email(email text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT lower(trim(email));
$$;
-- +goose StatementEnd

CREATE TABLE dwh.customers (
    id         bigint PRIMARY KEY,
    email      text NOT NULL,
    country    text NOT NULL,
    updated_at timestamptz NOT NULL
);

CREATE TABLE dwh.orders (
    id          bigint PRIMARY KEY,
    customer_id bigint NOT NULL REFERENCES dwh.customers,
    status      text NOT NULL,
    amount      numeric(12,2) NOT NULL,
    created_at  timestamptz NOT NULL,
    updated_at  timestamptz NOT NULL
);
CREATE INDEX ON dwh.orders (customer_id);
CREATE INDEX ON dwh.orders (created_at);

-- +goose Down
DROP TABLE dwh.orders, dwh.customers;
DROP FUNCTION dwh.clean_email;
