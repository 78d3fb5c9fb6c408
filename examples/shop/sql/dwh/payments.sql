-- A file that is delivered again replaces its own rows.
-- @key = ["_file"]
SELECT order_id, paid_on, amount, _file FROM staging.payments;
