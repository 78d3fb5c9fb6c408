SELECT id, subject, requester->>'email' AS requester, updated_at FROM staging.tickets;
