#!/bin/sh
# Writes made-up payment files as a European bank would, and prints the SQL of the orders that they pay.
set -eu
cd "$(dirname "$0")"
mkdir -p data/payments
echo "CREATE TABLE orders (id int unsigned PRIMARY KEY, total decimal(10,2) NOT NULL, is_gift tinyint(1) NOT NULL,
    updated_at timestamp NOT NULL DEFAULT current_timestamp ON UPDATE current_timestamp, KEY (updated_at));"
awk 'BEGIN {
    for (id = 1; id <= 300; id++) {
        printf "INSERT INTO orders (id, total, is_gift) VALUES (%d, %d.50, %d);\n", id, id, id % 7 == 0
        file = sprintf("data/payments/2024-%02d.csv", 1 + int((id - 1) / 100))
        if (id % 100 == 1) printf "Payments received\n\nOrder ID;Paid On;Amount\n" >file
        if (id % 10) printf "%d;%02d/%02d/2024;%d,50\n", id, 1 + id % 28, 1 + int((id - 1) / 100), id >file
    }
}'
