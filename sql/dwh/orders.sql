-- An order that turns void leaves the warehouse.
-- @tags = ["sales"]
SELECT id, customer_id, lower(status) AS status, amount, created_at, updated_at
FROM staging.orders
WHERE status <> 'VOID';
