// Package location reads and writes files in a local folder, in S3 or over SFTP.
package location

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/source"
)

// maxDepth bounds how far ** goes, which also ends a loop of links.
const maxDepth = 32

// Location is a tree of files, named by paths with forward slashes. It connects on first use.
type Location interface {
	// List lists the files under dir, to the given depth. A dir that does not exist has none.
	List(ctx context.Context, dir string, depth int) ([]source.File, error)
	// Open's error is fs.ErrNotExist for a file that is not there.
	Open(ctx context.Context, name string) (io.ReadCloser, error)
	// Put stores a local file's content under a name, whole or not at all.
	Put(ctx context.Context, name string, from *os.File) error
	// Identity changes when it is another place.
	Identity() string
	Close()
}

// New makes the location of a source.
func New(p *project.Project, config *project.Source) (Location, error) {
	if strings.HasPrefix(config.URL, "file:") {
		return Folder{p.Path(LocalPath(config.URL))}, nil
	}
	if err := pg.CheckURL(config.URL); err != nil {
		return nil, err
	}
	u, err := url.Parse(config.URL)
	if err != nil || u.Host == "" {
		return nil, errors.New("the url is not of the form s3://bucket/prefix or sftp://user@host:port/folder")
	}
	if _, has := u.User.Password(); has {
		return nil, errors.New("the url cannot hold a password: S3 takes AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and SFTP a key")
	}
	if u.Scheme == "s3" {
		return newBucket(u, p.Env)
	}
	return &remote{url: u, project: p, config: config}, nil
}

// LocalPath is the path in file:PATH or sqlite:PATH.
func LocalPath(url string) string {
	_, name, _ := strings.Cut(url, ":")
	return strings.TrimPrefix(name, "//")
}

// Glob lists the files that match a pattern in any letter case, by name. Hidden
// files and Office's lock files are left out, as uploads in progress are often named so.
func Glob(ctx context.Context, at Location, pattern string) ([]source.File, error) {
	if !doublestar.ValidatePattern(pattern) {
		return nil, fmt.Errorf("@files: %q is not a valid pattern", pattern)
	}
	dir, rest := doublestar.SplitPattern(pattern)
	depth := strings.Count(rest, "/") + 1
	if strings.Contains(rest, "**") {
		depth = maxDepth
	}
	files, err := at.List(ctx, dir, depth)
	files = slices.DeleteFunc(files, func(f source.File) bool {
		below := "/" + strings.TrimPrefix(f.Name, dir+"/")
		hidden := (strings.Contains(below, "/.") || strings.Contains(below, "/~$")) && !strings.Contains("/"+rest, "/.")
		return hidden || !doublestar.MatchUnvalidated(strings.ToLower(pattern), strings.ToLower(f.Name))
	})
	slices.SortFunc(files, func(a, b source.File) int { return strings.Compare(a.Name, b.Name) })
	return files, err
}

// tree is a location with folders.
type tree interface {
	readDir(dir string) ([]fs.FileInfo, error)
	stat(name string) (fs.FileInfo, error)
	stamp(fs.FileInfo) string
}

func walk(t tree, dir string, depth int) ([]source.File, error) {
	entries, err := t.readDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = t.stat(".") // but the location itself must exist
		return nil, err
	} else if err != nil {
		return nil, err
	}
	var files []source.File
	for _, info := range entries {
		name := path.Join(dir, info.Name())
		if info.Mode()&fs.ModeSymlink != 0 {
			hidden := strings.HasPrefix(info.Name(), ".")
			if info, err = t.stat(name); hidden && errors.Is(err, fs.ErrNotExist) {
				continue // an editor's lock
			} else if err != nil {
				return nil, err
			}
		}
		if info.Mode().IsRegular() {
			files = append(files, source.File{Name: name, Size: info.Size(), Stamp: t.stamp(info)})
		} else if info.IsDir() && depth > 1 {
			below, err := walk(t, name, depth-1)
			if err != nil {
				return nil, err
			}
			files = append(files, below...)
		}
	}
	return files, nil
}

// Scratch makes a private temporary file that is gone once closed.
func Scratch() (*os.File, error) {
	f, err := os.CreateTemp("", "nightload-")
	if err != nil {
		return nil, err
	}
	return f, os.Remove(f.Name())
}
