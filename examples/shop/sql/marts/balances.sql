SELECT o.id AS order_id, o.total - coalesce(sum(p.amount), 0) AS due
FROM dwh.orders o
LEFT JOIN dwh.payments p ON p.order_id = o.id
GROUP BY o.id;
