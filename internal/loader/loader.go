// Package loader orders a project's work:
//
//	migrate and verify -> sql/staging -> sql/dwh -> sql/marts
//
// with every step timed in etl.step_log.
package loader

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sirupsen/logrus"
	"gopkg.in/natefinch/lumberjack.v2"

	"nightload/internal/embedded"
	"nightload/internal/etl"
	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/sqltext"
	"nightload/internal/warehouse"
)

// Loader is a project and its warehouse.
type Loader struct {
	Project   *project.Project
	Warehouse *warehouse.Warehouse
	Events    Events
	Log       *logrus.Logger
}

// logFiles holds one writer per path, since each keeps a goroutine for good.
var logFiles sync.Map

// NewLogger writes JSON lines to the project's log folder.
func NewLogger(p *project.Project) *logrus.Logger {
	path := filepath.Join(p.StatePath(p.Config.Log.Dir), "nightload.jsonl")
	file, _ := logFiles.LoadOrStore(path, &lumberjack.Logger{Filename: path, MaxSize: 20, MaxBackups: 10})
	log := logrus.New()
	log.SetOutput(logFile{file.(*lumberjack.Logger)})
	log.SetFormatter(&logrus.JSONFormatter{TimestampFormat: "2006-01-02T15:04:05.000Z07:00"})
	return log
}

// logFile opens the file for each line, because another process may have rotated it.
type logFile struct{ *lumberjack.Logger }

func (f logFile) Write(line []byte) (int, error) {
	defer f.Close()
	return f.Logger.Write(line)
}

// Events tell a user interface of a run's progress. They are called from several goroutines.
type Events struct {
	Started  func(step string, rows *atomic.Int64)
	Finished func(etl.StepRecord)
	Notice   func(step, text string)
}

// Open connects to a project's warehouse, starting the embedded server if it is one.
func Open(ctx context.Context, p *project.Project) (*Loader, error) {
	config := p.Config
	if err := CheckURLs(p); err != nil {
		return nil, err
	}
	url, err := WarehouseURL(ctx, p)
	if err != nil {
		return nil, err
	}
	l := &Loader{Project: p, Log: NewLogger(p)}
	l.Events = Events{func(string, *atomic.Int64) {}, func(etl.StepRecord) {}, func(string, string) {}}
	if l.Warehouse, err = warehouse.Open(url, config.Name, config.Workers, config.Warehouse.LockTimeout.Duration); err != nil {
		return nil, err
	}
	if err := l.Warehouse.Pool.Do(ctx, func(*pg.Conn) error { return nil }); err != nil {
		l.Close()
		return nil, fmt.Errorf("warehouse: %w", err)
	}
	return l, nil
}

// Close ends the sessions. An embedded server keeps running.
func (l *Loader) Close() { l.Warehouse.Pool.Close() }

// Cluster is the project's embedded server.
func Cluster(p *project.Project) *embedded.Cluster {
	return &embedded.Cluster{Dir: p.StatePath(".nightload")}
}

// WarehouseURL is the warehouse's connection string.
func WarehouseURL(ctx context.Context, p *project.Project) (string, error) {
	return postgresURL(ctx, p, p.Config.Warehouse.URL, "")
}

// SourceURL is a PostgreSQL source's connection string.
func SourceURL(ctx context.Context, p *project.Project, s *project.Source) (string, error) {
	return postgresURL(ctx, p, s.URL, s.Seed)
}

func postgresURL(ctx context.Context, p *project.Project, url, seed string) (string, error) {
	name, ok := strings.CutPrefix(url, "embedded:")
	if !ok {
		return url, nil
	}
	return Cluster(p).Database(ctx, name, func(c *pg.Conn) error {
		if seed == "" {
			return nil
		}
		text, err := project.ReadText(p.Path(seed), seed, 256<<20)
		if err != nil {
			return err
		}
		file, err := sqltext.Parse(seed, text)
		if err != nil {
			return err
		}
		return pg.Locate(c.Exec(ctx, file.Render().Text), file.Render(), nil)
	})
}

func checkPostgresURL(url string) error {
	if name, ok := strings.CutPrefix(url, "embedded:"); ok {
		return embedded.CheckName(name)
	}
	_, err := pg.ParseURL(url)
	return err
}
