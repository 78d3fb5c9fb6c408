-- @source = "files"
-- @files = "payments/*.csv"
CREATE TABLE staging.payments (order_id bigint, paid_on date, amount numeric(10,2), _file text);
