package cli

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"nightload"
	"nightload/internal/project"
)

const gitignore = ".env\n.nightload/\nlogs/\n"

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write the example project",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			dir := filepath.Dir(a.config)
			if len(args) > 0 {
				dir = args[0]
			}
			if err := writeProject(dir, nightload.Example); err != nil {
				return err
			}
			fmt.Printf("wrote the example project; load it with:\n\n  cd %s && nightload run\n", dir)
			return nil
		},
	}
}

// writeProject copies files into dir, or nothing if any of them is there.
func writeProject(dir string, files fs.FS) error {
	err := fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if _, missing := os.Lstat(filepath.Join(dir, path)); missing == nil && !entry.IsDir() {
			return project.Invalid(fmt.Errorf("%s already exists, and init overwrites nothing: choose another folder", filepath.Join(dir, path)))
		}
		return err
	})
	if err == nil {
		err = os.CopyFS(dir, files)
	}
	if _, missing := os.Lstat(filepath.Join(dir, ".gitignore")); err == nil && missing != nil {
		err = os.WriteFile(filepath.Join(dir, ".gitignore"), []byte(gitignore), 0o644)
	}
	return err
}
