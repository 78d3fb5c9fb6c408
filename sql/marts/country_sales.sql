-- @tags = ["sales"]
SELECT c.country, count(*) AS customers, sum(s.orders) AS orders, sum(s.revenue) AS revenue
FROM marts.customer_sales s
JOIN dwh.customers c ON c.id = s.customer_id
GROUP BY c.country;
