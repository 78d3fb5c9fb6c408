-- @cursor = "updated_at"
SELECT id, email, country, updated_at FROM customers;
