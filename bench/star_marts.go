package main

var starMarts = []mart{
	{"daily_sales", `
		SELECT o.ordered_on, count(DISTINCT o.id) AS orders, sum(l.quantity) AS units, sum(l.quantity * l.price) AS revenue
		FROM dwh.orders o JOIN dwh.order_lines l ON l.order_id = o.id
		WHERE o.status <> 'returned'
		GROUP BY 1`},
	{"segment_category_sales", `
		SELECT c.segment, p.category, sum(l.quantity * l.price) AS revenue, sum(l.quantity * (l.price - p.cost)) AS margin
		FROM dwh.order_lines l
		JOIN dwh.orders o ON o.id = l.order_id
		JOIN dwh.customers c ON c.id = o.customer_id
		JOIN dwh.products p ON p.id = l.product_id
		GROUP BY 1, 2`},
	{"order_summary", `
		SELECT o.id, o.ordered_on, o.status, c.country, s.region, count(l.id) AS lines, sum(l.quantity * l.price) + o.shipping AS total
		FROM dwh.orders o
		JOIN dwh.customers c ON c.id = o.customer_id
		LEFT JOIN dwh.stores s ON s.id = o.store_id
		LEFT JOIN dwh.order_lines l ON l.order_id = o.id
		GROUP BY o.id, c.country, s.region`},
	{"customer_value", `
		SELECT c.id, c.name, c.segment, count(DISTINCT o.id) AS orders, coalesce(sum(l.quantity * l.price), 0) AS revenue,
			min(o.ordered_on) AS first_order, max(o.ordered_on) AS last_order
		FROM dwh.customers c
		LEFT JOIN dwh.orders o ON o.customer_id = c.id
		LEFT JOIN dwh.order_lines l ON l.order_id = o.id
		GROUP BY c.id`},
	{"order_sequence", `
		SELECT id, customer_id, row_number() OVER w AS nth, ordered_on - lag(ordered_on) OVER w AS days_since_last,
			sum(shipping) OVER w AS shipping_so_far
		FROM dwh.orders
		WINDOW w AS (PARTITION BY customer_id ORDER BY ordered_on, id)`},
	{"monthly_customers", `
		SELECT date_trunc('month', o.ordered_on::timestamp)::date AS month, c.country, count(DISTINCT o.customer_id) AS customers,
			count(*) AS orders, count(*) FILTER (WHERE o.status = 'returned') AS returns
		FROM dwh.orders o JOIN dwh.customers c ON c.id = o.customer_id
		GROUP BY 1, 2`},
	{"product_ranks", `
		SELECT p.id, p.name, p.category, sum(l.quantity) AS units,
			rank() OVER (PARTITION BY p.category ORDER BY sum(l.quantity) DESC) AS place
		FROM dwh.products p JOIN dwh.order_lines l ON l.product_id = p.id
		GROUP BY p.id`},
	{"region_running_revenue", `
		WITH monthly AS (
			SELECT coalesce(s.region, 'Online') AS region, date_trunc('month', o.ordered_on::timestamp)::date AS month,
				sum(l.quantity * l.price) AS revenue
			FROM dwh.orders o
			JOIN dwh.order_lines l ON l.order_id = o.id
			LEFT JOIN dwh.stores s ON s.id = o.store_id
			GROUP BY 1, 2)
		SELECT region, month, revenue, sum(revenue) OVER (PARTITION BY region ORDER BY month) AS to_date,
			round(revenue / sum(revenue) OVER (PARTITION BY month), 4) AS share
		FROM monthly`},
	{"brand_reach", `
		SELECT p.brand, count(DISTINCT o.customer_id) AS customers, round(avg(l.price), 2) AS mean_price
		FROM dwh.order_lines l
		JOIN dwh.products p ON p.id = l.product_id
		JOIN dwh.orders o ON o.id = l.order_id
		GROUP BY 1`},
	{"latest_orders", `
		SELECT DISTINCT ON (customer_id) customer_id, id AS order_id, ordered_on, status
		FROM dwh.orders
		ORDER BY customer_id, ordered_on DESC, id DESC`},
	{"lapsed_customers", `
		SELECT c.id, c.name, c.email
		FROM dwh.customers c
		WHERE NOT EXISTS (
			SELECT FROM dwh.orders o WHERE o.customer_id = c.id AND o.ordered_on >= '2022-07-01' AND o.status <> 'returned')`},
	{"top_returned_products", `
		SELECT p.id, p.name, sum(l.quantity * l.price) AS refunded
		FROM dwh.order_lines l
		JOIN dwh.orders o ON o.id = l.order_id
		JOIN dwh.products p ON p.id = l.product_id
		WHERE o.status = 'returned'
		GROUP BY p.id HAVING count(*) > 2
		ORDER BY refunded DESC, p.id LIMIT 100`},
}
