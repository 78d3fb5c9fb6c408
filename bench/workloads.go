package main

func firstLoad(s *shop) {
	s.race("First load", ordersSum, nil,
		s.ours(func() { s.project(bareTable+indexes, ordersFiles()) }, "run"), s.plain(s.newPlain, true), s.floor())
}

// loaded gives both warehouses the whole table.
func (s *shop) loaded(files map[string]string, then ...string) {
	s.project(bareTable+indexes, files)
	s.nightload("run")
	s.newPlain()
	s.plain(nil, true, then...).run()
	s.vacuum()
}

// vacuum stands in for the day between two nights.
func (s *shop) vacuum() {
	s.sql("nightload", "VACUUM ANALYZE")
	s.sql("plain", "VACUUM ANALYZE")
}

func nights(s *shop) {
	s.loaded(ordersFiles())
	s.race("Nothing changed", ordersSum, nil, s.ours(nil, "run"), s.plain(nil, false))
	s.race("1% changed, scattered", ordersSum, func() { s.vacuum(); s.change(s.scattered(100)) }, s.ours(nil, "run"), s.plain(nil, false))
	s.race("Re-read of an unchanged table", ordersSum, s.vacuum, s.ours(nil, "run", "--full"), s.plain(nil, true))
	s.race("50% changed", ordersSum, func() { s.vacuum(); s.change(s.scattered(2)) }, s.ours(nil, "run"), s.plain(nil, false))
}

func backfill(s *shop) {
	chunked := []string{"backfill", "--select", "dwh.orders", "--from", "2020", "--to", "2023"}
	full := func(prepare func()) contender {
		c := s.ours(prepare, "run", "--full")
		c.name = "run --full"
		return c
	}
	empty := func() { s.project(bareTable+indexes, ordersFiles()) }
	s.race("Backfill in 37 chunks, empty table", ordersSum, nil, s.ours(empty, chunked...), full(empty))
	s.sql("nightload", "VACUUM ANALYZE")
	s.race("Backfill in 37 chunks, loaded table", ordersSum, nil, s.ours(nil, chunked...), full(nil))
}
