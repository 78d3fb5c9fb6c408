CREATE EXTENSION citext;
CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TYPE mood AS ENUM ('low', 'mid', 'high');
CREATE DOMAIN quantity AS int CHECK (VALUE >= 0);
CREATE FUNCTION pick(VARIADIC text[]) RETURNS text LANGUAGE sql AS 'SELECT $1[1 + floor(random() * cardinality($1))::int]';
CREATE FUNCTION upto(int) RETURNS int LANGUAGE sql AS 'SELECT CASE WHEN random() > 0.1 THEN 1 + floor(random() * $1)::int END';

-- A column's default is a random value for it.
CREATE TABLE regions (id int PRIMARY KEY, name text DEFAULT pick('north', 'south', 'west', NULL));
CREATE TABLE customers (
    id     int PRIMARY KEY,
    region int DEFAULT upto(6),
    boss   int DEFAULT upto(15),
    name   varchar(20) DEFAULT 'c' || upto(9),
    nick   citext DEFAULT pick('al', 'AL', 'Bo', 'bo', NULL),
    town   text COLLATE caseless DEFAULT pick('rome', 'Rome', 'oslo'),
    mood   mood DEFAULT pick('low', 'mid', 'high', NULL)::mood
);
CREATE TABLE orders (
    id       int PRIMARY KEY,
    customer bigint DEFAULT upto(15),
    day      date NOT NULL DEFAULT date '2024-01-01' + (random() * 12)::int * 9,
    status   char(4) DEFAULT pick('new', 'paid', 'lost', NULL),
    amount   numeric(8, 2) DEFAULT CASE WHEN random() < 0.02 THEN 'NaN' ELSE upto(50) / 4.0 END,
    rate     numeric DEFAULT CASE WHEN random() < 0.04 THEN pick('NaN', 'Infinity', '-Infinity')::numeric
                                  ELSE pick('1', '1.0', '1.00', '2.5', '2.500', '7', NULL)::numeric END,
    weight   float8 DEFAULT upto(20) / 4.0,
    wait     interval DEFAULT pick('1 day', '24 hours', '1 month', '90 minutes', NULL)::interval,
    rush     bool DEFAULT pick('t', 'f', NULL)::bool,
    tags     text[] DEFAULT pick('{a}', '{a,b}', '{}', NULL)::text[],
    doc      json DEFAULT pick('{"a": 1}', '{"a":1}', '{"a": 2}', NULL)::json
);
CREATE TABLE lines (
    id       int PRIMARY KEY,
    order_id int NOT NULL DEFAULT 1 + floor(random() * 40),
    product  int DEFAULT upto(8),
    qty      quantity NOT NULL DEFAULT floor(random() * 4)
);
-- It has no key, and equal rows.
CREATE TABLE visits (customer int DEFAULT upto(15), page text DEFAULT pick('home', 'cart', NULL));
CREATE VIEW paid AS SELECT * FROM orders WHERE status = 'paid';
