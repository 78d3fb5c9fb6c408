package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
)

// BinVariable names the folder of PostgreSQL's programs, overriding the search.
const BinVariable = "NIGHTLOAD_PG_BIN"

var (
	installed = []string{"/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin", "/opt/homebrew/opt/postgresql*/bin",
		"/usr/local/opt/postgresql*/bin", "/Applications/Postgres.app/Contents/Versions/*/bin"}
	majorVersion = regexp.MustCompile(`PostgreSQL\) (\d+)`)
)

const oldestMajor = 15

// findBin picks the installation of the given major version, or the newest when major is 0.
// A folder, if one is given, is the only place to look.
func findBin(folder string, major int) (string, error) {
	dirs := []string{cmp.Or(folder, os.Getenv(BinVariable))}
	if dirs[0] == "" {
		dirs = searchDirs()
	}
	best, newest := "", oldestMajor-1
	for _, dir := range dirs {
		found := majorIn(dir)
		if found > newest && (major == 0 || found == major) {
			best, newest = dir, found
		}
	}
	switch {
	case best != "":
		return best, nil
	case major != 0:
		return "", fmt.Errorf("the embedded databases were made by PostgreSQL %d, which is not installed: "+
			"install it, or set %s to its bin folder (the data is untouched)", major, BinVariable)
	}
	return "", errors.New(`embedded databases need PostgreSQL 15 or later: ` +
		`run "apt-get install postgresql" or "brew install postgresql@17", or set ` + BinVariable + " to its bin folder")
}

// searchDirs are the folder of the postgres on the PATH, and those of the usual packages.
func searchDirs() []string {
	var dirs []string
	if path, err := exec.LookPath("postgres"); err == nil {
		if path, err = filepath.EvalSymlinks(path); err == nil {
			dirs = append(dirs, filepath.Dir(path))
		}
	}
	for _, pattern := range installed {
		found, _ := filepath.Glob(pattern)
		dirs = append(dirs, found...)
	}
	return slices.Compact(dirs)
}

// majorIn is the major version of the server in a folder, or 0 if there is none.
func majorIn(dir string) int {
	out, _ := exec.Command(filepath.Join(dir, "postgres"), "--version").Output()
	m := majorVersion.FindSubmatch(out)
	if m == nil {
		return 0
	}
	major, _ := strconv.Atoi(string(m[1]))
	return major
}

// Program finds one of PostgreSQL's client programs, such as psql.
func Program(name string) (string, error) {
	if path, err := exec.LookPath(name); err == nil && os.Getenv(BinVariable) == "" {
		return path, nil
	}
	bin, err := findBin("", 0)
	if err != nil {
		return "", fmt.Errorf("%s is not installed: install PostgreSQL's client programs", name)
	}
	return filepath.Join(bin, name), nil
}
