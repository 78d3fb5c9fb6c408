-- @cursor = "updated_at"
CREATE TABLE staging.tickets (id bigint, subject text, requester jsonb, updated_at timestamptz);
