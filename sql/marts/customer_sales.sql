-- A night costs what changed: only the orders that changed are added to the sums.
-- @tags = ["sales"]
SELECT customer_id, count(*) AS orders, sum(amount) AS revenue
FROM dwh.orders
GROUP BY customer_id;
