package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"nightload/internal/loader"
	"nightload/internal/project"
	"nightload/internal/scaffold"
)

func (a *app) addCommand() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "add SOURCE [TABLE...]",
		Short: "Write the files and the migration for a source's tables or files",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := project.LoadConfig(a.config)
			if err != nil {
				return err
			}
			_ = p.LoadSteps() // only to see which names are taken
			config, err := p.Source(args[0])
			if err == nil {
				err = loader.CheckURLs(p)
			}
			if err != nil {
				return err
			}
			src, err := loader.OpenSource(cmd.Context(), p, config, false)
			if err != nil {
				return err
			}
			defer src.Close()
			added, migration, err := scaffold.Add(cmd.Context(), p, config, src, args[1:])
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(map[string]any{"tables": added, "migration": migration})
			}
			var rows [][]string
			for _, t := range added {
				rows = append(rows, []string{t.From, t.Step, t.Choices})
			}
			if printTable([]string{"SOURCE", "STEP", "CHOICES"}, rows); migration == "" {
				fmt.Println("\nnothing to add")
			} else {
				fmt.Printf("\nwrote the staging and dwh files, and %s; load them with \"nightload run\"\n", migration)
			}
			return nil
		},
	})
}
