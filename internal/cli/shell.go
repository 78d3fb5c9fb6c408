package cli

import (
	"fmt"
	"maps"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"nightload/internal/embedded"
	"nightload/internal/loader"
	"nightload/internal/pg"
	"nightload/internal/project"
	"nightload/internal/suggest"
)

func (a *app) shellCommand() *cobra.Command {
	var c call
	var commands []string
	cmd := &cobra.Command{
		Use:   "shell [SOURCE] [-- PSQL-OPTION...]",
		Short: "Open psql on the warehouse or a source, with the parameters set",
		RunE: func(cmd *cobra.Command, args []string) error {
			var extra []string
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args, extra = args[:dash], args[dash:]
			}
			for _, sql := range commands {
				extra = append(extra, "-c", sql)
			}
			return a.shell(cmd, &c, args, extra)
		},
	}
	paramFlag(cmd, &c)
	cmd.Flags().StringVar(&c.Job, "job", "", "set this `job`'s parameters")
	cmd.Flags().StringArrayVarP(&commands, "command", "c", nil, "run this `SQL` and exit")
	return cmd
}

func (a *app) shell(cmd *cobra.Command, c *call, args, extra []string) error {
	if len(args) > 1 {
		return project.Invalid(fmt.Errorf("shell takes one source; psql's own options go after --"))
	}
	p, err := project.LoadConfig(a.config)
	if err != nil {
		return err
	}
	_ = p.LoadSteps() // a shell is most needed when a file is broken
	job, err := p.Job(c.Job)
	if err == nil {
		err = c.parseParams()
	}
	if err == nil {
		err = loader.CheckURLs(p)
	}
	if err != nil {
		return err
	}
	params, err := p.Params(job, c.Params)
	if err != nil {
		return project.Invalid(err)
	}
	var url string
	switch {
	case len(args) > 0 && p.Config.Sources[args[0]] != nil && p.Config.Sources[args[0]].Kind() != project.Postgres:
		err = project.Invalid(fmt.Errorf("%s is not a PostgreSQL source, so psql cannot open it", args[0]))
	case len(args) > 0 && p.Config.Sources[args[0]] != nil:
		url, err = loader.SourceURL(cmd.Context(), p, p.Config.Sources[args[0]])
	case len(args) == 0 || args[0] == "warehouse":
		url, err = loader.WarehouseURL(cmd.Context(), p)
	default:
		err = project.Invalid(fmt.Errorf("config.toml has no source %q%s", args[0], suggest.OrList(args[0], slices.Collect(maps.Keys(p.Config.Sources)))))
	}
	if err != nil {
		return err
	}
	psql, err := embedded.Program("psql")
	if err != nil {
		return err
	}
	// Anyone can see a process's arguments, so the password goes in its environment.
	url, password, err := pg.SplitPassword(url)
	if err != nil {
		return project.Invalid(err)
	}
	env := p.Env.Environ()
	if password != "" {
		env = append([]string{"PGPASSWORD=" + password}, env...)
	}
	argv := []string{"psql", "-d", url, "-v", "since=-infinity", "-v", "until=infinity"}
	for name, value := range params {
		argv = append(argv, "-v", name+"="+value)
	}
	return syscall.Exec(psql, append(argv, extra...), env)
}

func (a *app) downCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "down",
		Short: "Stop the embedded server; its data stays",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p, err := project.LoadConfig(a.config)
			if err != nil {
				return err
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
}
