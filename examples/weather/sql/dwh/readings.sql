SELECT substr(line, 1, 6)::int AS station,
       substr(line, 7, 8)::date + substr(line, 15, 2)::int * interval '1 hour' AS read_at,
       nullif(substr(line, 17, 5)::int, 9999) / 10.0 AS celsius
FROM staging.readings;
