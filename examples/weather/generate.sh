#!/bin/sh
# Writes made-up readings: station (6), date (8), hour (2), tenths of a degree (5; +9999 is missing).
set -eu
cd "$(dirname "$0")"
for year in 2013 2014; do
    mkdir -p "data/$year"
    for station in 160200 160800 162420; do
        awk -v year=$year -v station=$station 'BEGIN {
            for (month = 1; month <= 12; month++) for (day = 1; day <= 28; day++) for (hour = 0; hour < 24; hour += 6)
                printf "%06d%04d%02d%02d%02d%+05d\n", station, year, month, day, hour,
                    (day == 13 && hour == 0) ? 9999 : 280 - 8 * (month - 7) ^ 2 + 3 * hour - station % 97 + year % 10
        }' | gzip >"data/$year/$station.gz"
    done
done
