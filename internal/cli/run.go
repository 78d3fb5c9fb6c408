package cli

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"nightload/internal/loader"
	"nightload/internal/project"
	"nightload/internal/serve"
)

func (a *app) loadFlags(cmd *cobra.Command, c *call) {
	a.selectFlag(a.reports(cmd), c)
	paramFlag(cmd, c)
	cmd.Flags().BoolVar(&c.AllowRemoval, "allow-removal", false, "let a load remove more than half of a table")
	cmd.Flags().BoolVar(&c.Wait, "wait", false, "wait for a run in progress instead of exiting with status 3")
}

func (a *app) completeJobs(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	p, err := project.LoadConfig(a.config)
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return slices.Sorted(maps.Keys(p.Config.Jobs)), cobra.ShellCompDirectiveNoFileComp
}

// conclude prints what a run came to, and passes its error on.
func (a *app) conclude(result any, summary *loader.Summary, err error) error {
	if !a.json {
		summarize(summary)
	} else if summary != nil {
		err = errors.Join(err, printJSON(result))
	}
	return err
}

func (a *app) runCommand() *cobra.Command {
	var c call
	cmd := &cobra.Command{
		Use:               "run [JOB]",
		Short:             "Migrate, then load staging, dwh and marts",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeJobs,
		RunE: func(cmd *cobra.Command, args []string) error {
			c.Job = strings.Join(args, "")
			if c.Job != "" && len(c.Select) == 0 {
				return a.runJob(cmd.Context(), &c)
			}
			return a.withRequest(cmd.Context(), &c, func(l *loader.Loader, req *loader.Request) error {
				screen := a.watch(l)
				summary, err := l.Run(cmd.Context(), req)
				screen.close()
				return a.conclude(summary, summary, err)
			})
		},
	}
	a.loadFlags(cmd, &c)
	cmd.Flags().BoolVar(&c.Full, "full", false, "read the sources from the beginning")
	cmd.Flags().BoolVar(&c.Force, "force", false, "skip no mart")
	return cmd
}

// runJob does what serve does at a due time, alerts included.
func (a *app) runJob(ctx context.Context, c *call) error {
	if err := c.parseParams(); err != nil {
		return err
	}
	p, err := project.LoadConfig(a.config)
	if err != nil {
		return err
	}
	job, err := p.Job(c.Job)
	if err != nil {
		return err
	}
	var screen *progress
	summary, err := serve.RunJob(ctx, p, job, c.Options, func(l *loader.Loader) { screen = a.watch(l) })
	if screen != nil {
		screen.close()
	}
	return a.conclude(summary, summary, err)
}

func (a *app) verifyCommand() *cobra.Command {
	var c call
	var repair bool
	cmd := &cobra.Command{
		Use:               "verify [JOB]",
		Short:             "Compare the warehouse with what the sources and files give now",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeJobs,
		RunE: func(cmd *cobra.Command, args []string) error {
			c.Job = strings.Join(args, "")
			return a.withRequest(cmd.Context(), &c, func(l *loader.Loader, req *loader.Request) error {
				screen := a.watch(l)
				report, err := l.Verify(cmd.Context(), req, repair)
				screen.close()
				return a.conclude(report, report.Summary, err)
			})
		},
	}
	a.loadFlags(cmd, &c)
	cmd.Flags().BoolVar(&repair, "repair", false, "load the tables that differ again, and what depends on them")
	return cmd
}
