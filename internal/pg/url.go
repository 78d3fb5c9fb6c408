package pg

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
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

var keywordForm = regexp.MustCompile(`^\s*[a-z_]+\s*=`)

func isURL(url string) bool {
	return strings.HasPrefix(url, "postgres://") || strings.HasPrefix(url, "postgresql://")
}

// ParseURL reads a connection URL or keyword string, as libpq does.
func ParseURL(url string) (*pgxpool.Config, error) {
	if !isURL(url) && !keywordForm.MatchString(url) {
		return nil, errors.New("the url must start with postgres:// or embedded: " +
			"(for a source, also mysql://, sqlite:, file:, s3:// or sftp://)")
	}
	if err := CheckURL(url); err != nil {
		return nil, err
	}
	config, err := parse(url)
	if err != nil {
		return nil, err
	}
	options := takeOptions(config.ConnConfig.RuntimeParams)
	if addresses := options["hostaddr"]; addresses != "" && !namesHost(url, config) {
		config, err = parse(withHost(url, addresses)) // pgx sets up TLS and finds the password by the host
		if err != nil {
			return nil, err
		}
		takeOptions(config.ConnConfig.RuntimeParams)
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = 15 * time.Second
	}
	if err := options.apply(&config.ConnConfig.Config); err != nil {
		return nil, err
	}
	return config, nil
}

// parse passes on none of the text of pgx's errors, which can quote the password.
func parse(url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("the url names a file that cannot be read: %w", path)
	} else if err != nil {
		return nil, errors.New("the url is not of the form postgres://user:password@host:port/database?option=value " +
			"(percent-encode odd characters in the password)")
	}
	return config, nil
}

// namesHost reports whether the host is a name that was given, and not a socket or pgx's default.
func namesHost(url string, config *pgxpool.Config) bool {
	host := config.ConnConfig.Host
	return !strings.HasPrefix(host, "/") && (host != "localhost" || strings.Contains(url, host))
}

func withHost(url, host string) string {
	switch {
	case !isURL(url):
		return url + " host=" + host
	case strings.Contains(url, "?"):
		return strings.TrimRight(url, "&") + "&host=" + host
	}
	return url + "?host=" + host
}

var (
	userPassword = regexp.MustCompile(`(?s)(://[^:@]*:).*(@)`)
	// A value runs up to the next option, so that a stray & or space does not end it.
	optionStart = regexp.MustCompile(`(?:^|[?&\s])([\w.-]+)\s*=\s*(?:'(?:[^'\\]|\\.)*'?)?`)
	// publicOption matches the options, of any kind of source, that are known to hold no secret.
	publicOption = regexp.MustCompile(`^(host|hostaddr|port|dbname|user|service|passfile|sslmode|sslcert|sslkey|sslrootcert|` +
		`connect_timeout|target_session_attrs|load_balance_hosts|application_name|keepalives\w*|socket|tls|endpoint|region)$`)
)

// Redact masks the secrets in a URL or keyword string, well formed or not. Any option that it does not know may be a misspelt password.
func Redact(url string) string {
	url = userPassword.ReplaceAllString(url, "$1***$2")
	options := optionStart.FindAllStringSubmatchIndex(url, -1)
	end := len(url)
	for _, option := range slices.Backward(options) {
		start, name := option[0], url[option[2]:option[3]]
		if !publicOption.MatchString(name) {
			url = url[:option[3]] + "=***" + url[end:]
		}
		end = start
	}
	return url
}

var passwordParts = regexp.MustCompile(`(://[^:@/]*):[^@]*(@)|([?&])password=[^&]*&?|(^|\s)password\s*=\s*(?:'(?:[^'\\]|\\.)*'|\S*)`)

// SplitPassword takes the password out of a URL or keyword string.
func SplitPassword(url string) (rest, password string, err error) {
	config, err := ParseURL(url)
	if err != nil {
		return "", "", err
	}
	rest = passwordParts.ReplaceAllString(url, "$1$2$3$4")
	if rest != url {
		password = config.ConnConfig.Password
	}
	return strings.TrimRight(rest, "?&"), password, nil
}
