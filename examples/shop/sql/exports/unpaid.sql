-- @to = "files"
-- @file = "reports/unpaid.csv"
SELECT order_id, due FROM marts.balances WHERE due > 0 ORDER BY order_id;
