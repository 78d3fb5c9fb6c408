-- @source = "shop"
-- @cursor = "updated_at"
SELECT id, total, is_gift, updated_at FROM orders;
