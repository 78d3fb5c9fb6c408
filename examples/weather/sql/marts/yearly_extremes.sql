SELECT station, extract(year FROM read_at)::int AS year, min(celsius) AS coldest, max(celsius) AS hottest, count(celsius) AS readings
FROM dwh.readings
GROUP BY 1, 2;
