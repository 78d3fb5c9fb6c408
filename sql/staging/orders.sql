-- @cursor = "updated_at"
SELECT id, customer_id, status, amount, created_at, updated_at FROM orders;
