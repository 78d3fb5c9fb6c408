SELECT id, amount FROM dwh.orders WHERE amount < 0;
