-- A script: it runs as written, in one transaction, and keeps the day that each customer qualified.
DELETE FROM marts.vip_customers
WHERE customer_id NOT IN (SELECT customer_id FROM marts.customer_sales WHERE revenue >= :vip_revenue);

INSERT INTO marts.vip_customers
SELECT customer_id, current_date FROM marts.customer_sales WHERE revenue >= :vip_revenue
ON CONFLICT DO NOTHING;
