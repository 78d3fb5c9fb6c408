SELECT id, total, is_gift <> 0 AS is_gift, updated_at FROM staging.orders;
