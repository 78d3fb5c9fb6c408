package test

import (
	"log"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
)

// raceFlags build the program with the race detector if the tests have it.
func raceFlags() []string {
	info, ok := debug.ReadBuildInfo()
	if ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return []string{"-race"}
	}
	return nil
}

// collectRaces has the program write its races to files, since one that fails or is killed shows none in its exit status.
func collectRaces() error {
	return os.Setenv("GORACE", "atexit_sleep_ms=0 log_path="+filepath.Join(scratch, "race"))
}

// reportRaces prints those files, and returns an exit status.
func reportRaces() int {
	paths, _ := filepath.Glob(filepath.Join(scratch, "race.*"))
	for _, path := range paths {
		report, _ := os.ReadFile(path)
		log.Printf("the program has a data race:\n%s", report)
	}
	return min(len(paths), 1)
}
