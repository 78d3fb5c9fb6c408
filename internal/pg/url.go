package pg

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// CheckURL refuses a URL whose password could be mistaken for a host or a
// database name, and so turn up in a connection error. Its error quotes nothing.
func CheckURL(url string) error {
	_, rest, isURL := strings.Cut(url, "://")
	if at := strings.LastIndexByte(rest, '@'); isURL && at >= 0 {
		if _, password, ok := strings.Cut(rest[:at], ":"); ok && strings.ContainsAny(password, "@/?#") {
			return errors.New("the url has @, /, ? or # before its last @: in a password, write them as %40, %2F, %3F and %23")
		}
	}
	return nil
}

var keywordForm = regexp.MustCompile(`^\s*(host|hostaddr|port|dbname|user|password|service|sslmode)\s*=`)

// ParseURL reads a connection URL or keyword string. pgx's own errors can
// quote the password, so none of their text is passed on.
func ParseURL(url string) (*pgxpool.Config, error) {
	if !strings.HasPrefix(url, "postgres://") && !strings.HasPrefix(url, "postgresql://") && !keywordForm.MatchString(url) {
		return nil, errors.New("the url must start with postgres:// or embedded: (for a source, also mysql://, sqlite:, file:, s3:// or sftp://)")
	}
	if err := CheckURL(url); err != nil {
		return nil, err
	}
	config, err := pgxpool.ParseConfig(url)
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("the url names a file that cannot be read: %w", path)
	} else if err != nil {
		return nil, errors.New("the url is not of the form postgres://user:password@host:port/database?option=value (percent-encode odd characters in the password)")
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = 15 * time.Second
	}
	return config, nil
}

var passwords = regexp.MustCompile(`(?s)(://[^:@]*:).*(@)|((?i:password|secret|token)\w*\s*=\s*)(?:'(?:[^'\\]|\\.)*'|[^&\s]*)()`)

// Redact masks the secrets in a URL or keyword string, well formed or not.
func Redact(url string) string { return passwords.ReplaceAllString(url, "$1$3***$2") }

var passwordParts = regexp.MustCompile(`(://[^:@/]*):[^@]*(@)|([?&])password=[^&]*&?|(^|\s)password\s*=\s*(?:'(?:[^'\\]|\\.)*'|\S*)`)

// SplitPassword takes the password out of a URL or keyword string.
func SplitPassword(url string) (rest, password string, err error) {
	config, err := ParseURL(url)
	if err != nil {
		return "", "", err
	}
	if rest = passwordParts.ReplaceAllString(url, "$1$2$3$4"); rest != url {
		password = config.ConnConfig.Password
	}
	return strings.TrimRight(rest, "?&"), password, nil
}
