package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"nightload/internal/loader"
	"nightload/internal/project"
)

func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Validate the project, changing nothing",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			p, err := project.Load(a.config)
			if err != nil {
				return err
			}
			if _, err := loader.Validate(p, loader.Options{OptionalParams: true}); err != nil {
				return err
			}
			fmt.Println("the files are in order")
			return nil
		},
	}
	cmd.Flags().Bool("offline", false, "check only the files, connecting to nothing")
	return cmd
}
