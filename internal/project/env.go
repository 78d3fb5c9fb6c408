package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/joho/godotenv"
)

// Env is the process's environment, backed by the project's .env file.
type Env map[string]string

func loadEnv(dir string) (Env, error) {
	text, err := ReadText(filepath.Join(dir, ".env"), ".env", maxFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return Env{}, nil
	} else if err != nil {
		return nil, err
	}
	values, err := godotenv.Unmarshal(text)
	if err != nil { // its message quotes the file, secrets included
		return nil, errors.New(".env: every line must be NAME=value or a # comment, with its quotes closed")
	}
	return values, nil
}

// Environ is the environment for a program that the project starts.
func (e Env) Environ() []string {
	var all []string
	for name, value := range e {
		if _, set := os.LookupEnv(name); !set {
			all = append(all, name+"="+value)
		}
	}
	return append(all, os.Environ()...)
}

// Lookup finds a variable.
func (e Env) Lookup(name string) (string, bool) {
	if value, ok := os.LookupEnv(name); ok {
		return value, true
	}
	value, ok := e[name]
	return value, ok
}

// Get is a variable's value, or empty if it is not set.
func (e Env) Get(name string) string {
	value, _ := e.Lookup(name)
	return value
}

var variable = regexp.MustCompile(`\$?\$\{([A-Za-z_][A-Za-z0-9_]*)(:-[^}]*)?\}`)

// expand fills in ${VAR} and ${VAR:-default}; $${VAR} stands for itself.
func (e Env) expand(text string) (string, error) {
	var errs []error
	text = variable.ReplaceAllStringFunc(text, func(match string) string {
		if strings.HasPrefix(match, "$$") {
			return match[1:]
		}
		m := variable.FindStringSubmatch(match)
		value, ok := e.Lookup(m[1])
		if m[2] != "" && value == "" {
			return m[2][len(":-"):]
		}
		if !ok {
			errs = append(errs, fmt.Errorf("%s is not set: set it in the environment or in .env", m[1]))
		}
		return value
	})
	return text, errors.Join(errs...)
}
