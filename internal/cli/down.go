package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"nightload/internal/etl"
	"nightload/internal/loader"
	"nightload/internal/migrate"
	"nightload/internal/pg"
	"nightload/internal/project"
)

func (a *app) downCommand() *cobra.Command {
	var data, yes bool
	cmd := &cobra.Command{
		Use:   "down",
		Short: "Stop the embedded server; with --data, remove what this project created",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p, err := project.LoadConfig(a.config)
			if err != nil {
				return err
			}
			if data {
				return removeData(cmd.Context(), p, yes)
			}
			stopped, err := loader.Cluster(p).Stop(cmd.Context())
			if stopped {
				fmt.Println("stopped the embedded server; its data stays in .nightload")
			} else if err == nil {
				fmt.Println("the embedded server is not running")
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&data, "data", false, "remove the project's tables, log and embedded databases, after listing them and asking")
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	return cmd
}

func removeData(ctx context.Context, p *project.Project, yes bool) error {
	var list []string
	remove := func() error { return nil }
	if !strings.HasPrefix(p.Config.Warehouse.URL, "embedded:") {
		l, err := loader.Open(ctx, p)
		if err != nil {
			return err
		}
		defer l.Close()
		lock, err := etl.TakeLock(ctx, l.Warehouse.Pool, p.Config.Name, etl.LockOptions{})
		if err != nil {
			return err
		}
		defer lock.Release()
		c, err := l.Warehouse.Pool.Acquire(ctx)
		if err != nil {
			return err
		}
		defer c.Release()
		objects, err := migrate.Objects(ctx, c, p.Config.Name)
		if err == nil {
			list = append(list, "in "+pg.Redact(p.Config.Warehouse.URL)+":")
			for _, o := range objects {
				list = append(list, "  "+o.Kind+" "+o.Name)
			}
			list, remove = append(list, "  this project's log and watermarks"), func() error { return l.Warehouse.Remove(ctx, c, objects) }
		} else if pg.Code(err) != pg.UndefinedTable {
			return err
		}
	}
	cluster := loader.Cluster(p)
	if cluster.Exists() {
		list = append(list, "every embedded database, in "+cluster.Dir)
	}
	if len(list) == 0 {
		fmt.Println("there is nothing to remove")
		return nil
	}
	fmt.Printf("This removes for good:\n%s\n", indent(strings.Join(list, "\n")))
	if !yes && !confirm(ctx) {
		return errors.New("nothing was removed")
	}
	if err := remove(); err != nil {
		return err
	}
	if err := cluster.Remove(ctx); err != nil {
		return err
	}
	fmt.Println("removed")
	return nil
}

func confirm(ctx context.Context) bool {
	fmt.Print("Remove it? [y/N] ")
	answer := make(chan string, 1)
	go func() { line, _ := bufio.NewReader(os.Stdin).ReadString('\n'); answer <- line }()
	select {
	case line := <-answer:
		line = strings.ToLower(strings.TrimSpace(line))
		return line == "y" || line == "yes"
	case <-ctx.Done():
		return false
	}
}
