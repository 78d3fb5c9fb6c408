-- Only the customers whose orders changed are recomputed.
-- @key = ["customer_id"]
-- @changes = { "dwh.orders" = "customer_id" }
-- @tags = ["sales"]
SELECT customer_id, count(*) AS orders, sum(amount) AS revenue
FROM dwh.orders
GROUP BY customer_id;
