package pg

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// libpqOption is a connection option of libpq's that pgx does not know, and would send to the server as a setting.
type libpqOption struct {
	variable string   // in the environment
	allowed  []string // nil: any value, unless there is advice
	advice   string   // for a value that is refused
}

const (
	noRevocation = "revocation lists are not checked, so take it out"
	noOAuth      = "OAuth is not supported, so log in with a password or a certificate"
	misspelt     = "the option is spelt password"
)

var tlsVersions = map[string]uint16{
	"tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13,
}

var libpqOptions = map[string]libpqOption{
	"hostaddr":                 {variable: "PGHOSTADDR"},
	"keepalives":               {},
	"keepalives_idle":          {},
	"keepalives_interval":      {},
	"keepalives_count":         {},
	"load_balance_hosts":       {"PGLOADBALANCEHOSTS", []string{"disable", "random"}, "write disable or random"},
	"ssl_min_protocol_version": {variable: "PGSSLMINPROTOCOLVERSION"},
	"ssl_max_protocol_version": {variable: "PGSSLMAXPROTOCOLVERSION"},

	// These change nothing: sessions have the loader's own name, and no server since version 14 compresses.
	"fallback_application_name": {},
	"sslcompression":            {},
	"sslkeylogfile":             {},
	"gsslib":                    {},
	"gssdelegation":             {},

	// To ignore these would drop a protection that was asked for, or fail in an obscure way.
	"gssencmode":          {"PGGSSENCMODE", []string{"disable", "prefer"}, "there is no GSSAPI encryption, so use sslmode=verify-full"},
	"requiressl":          {"PGREQUIRESSL", []string{"0"}, "write sslmode=require"},
	"requirepeer":         {"PGREQUIREPEER", nil, "the socket's owner is not checked, so take it out"},
	"sslcrl":              {"PGSSLCRL", nil, noRevocation},
	"sslcrldir":           {"PGSSLCRLDIR", nil, noRevocation},
	"replication":         {"", []string{"0", "off", "false", "no"}, "the loader needs an ordinary session, so take it out"},
	"oauth_issuer":        {advice: noOAuth},
	"oauth_client_id":     {advice: noOAuth},
	"oauth_client_secret": {advice: noOAuth},
	"oauth_scope":         {advice: noOAuth},
	"scram_client_key":    {advice: "log in with a password"},
	"scram_server_key":    {advice: "log in with a password"},
	"passwd":              {advice: misspelt},
	"pass":                {advice: misspelt},
	"pwd":                 {advice: misspelt},
}

// options are the values of those libpqOptions that are set.
type options map[string]string

// takeOptions moves libpq's options out of the settings for the server, and adds those of the environment.
func takeOptions(settings map[string]string) options {
	o := options{}
	for name, option := range libpqOptions {
		value, given := settings[name]
		if !given {
			value = os.Getenv(option.variable)
		}
		if value != "" {
			o[name] = value
		}
		delete(settings, name)
	}
	return o
}

// apply honours each option, or refuses it by name. Its errors quote no value.
func (o options) apply(config *pgconn.Config) error {
	for _, name := range slices.Sorted(maps.Keys(o)) {
		option := libpqOptions[name]
		if option.advice == "" || slices.Contains(option.allowed, o[name]) {
			continue
		}
		if os.Getenv(option.variable) == o[name] {
			name += " (from " + option.variable + ")"
		}
		return fmt.Errorf("the connection option %s cannot be honoured: %s", name, option.advice)
	}
	hosts := hostsOf(config)
	if err := errors.Join(o.setKeepalives(config), o.setTLSVersions(hosts), o.setAddresses(hosts)); err != nil {
		return err
	}
	if o["load_balance_hosts"] == "random" { // once for a pool, whose sessions share snapshots and locks
		rand.Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	}
	attempts := slices.Concat(hosts...)
	config.Host, config.Port, config.TLSConfig = attempts[0].Host, attempts[0].Port, attempts[0].TLSConfig
	config.Fallbacks = attempts[1:]
	return nil
}

// host is the attempts to connect to one server: with TLS, without, or both.
type host []*pgconn.FallbackConfig

func hostsOf(config *pgconn.Config) []host {
	hosts := []host{{{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}}}
	for _, attempt := range config.Fallbacks {
		last := &hosts[len(hosts)-1]
		first := (*last)[0]
		otherMode := (attempt.TLSConfig == nil) != (first.TLSConfig == nil)
		if otherMode && attempt.Host == first.Host && attempt.Port == first.Port {
			*last = append(*last, attempt)
		} else {
			hosts = append(hosts, host{attempt})
		}
	}
	return hosts
}

// setAddresses dials hostaddr in the place of each host. The certificate is still checked against the host's name.
func (o options) setAddresses(hosts []host) error {
	if o["hostaddr"] == "" {
		return nil
	}
	addresses := strings.Split(o["hostaddr"], ",")
	if len(addresses) != len(hosts) {
		return fmt.Errorf("hostaddr has %d addresses for %d hosts: give one for each", len(addresses), len(hosts))
	}
	for i, address := range addresses {
		if _, err := netip.ParseAddr(address); err != nil && address != "" {
			return errors.New("hostaddr takes IP addresses: put a name in host")
		}
		for _, attempt := range hosts[i] {
			attempt.Host = cmp.Or(address, attempt.Host)
		}
	}
	return nil
}

func (o options) setTLSVersions(hosts []host) error {
	var versions [2]uint16 // 0 is Go's default
	for i, name := range []string{"ssl_min_protocol_version", "ssl_max_protocol_version"} {
		versions[i] = tlsVersions[strings.ToLower(o[name])]
		if versions[i] == 0 && o[name] != "" {
			return fmt.Errorf("%s must be TLSv1, TLSv1.1, TLSv1.2 or TLSv1.3", name)
		}
	}
	lowest, highest := versions[0], versions[1]
	if highest != 0 && highest < cmp.Or(lowest, tls.VersionTLS12) {
		return errors.New("ssl_max_protocol_version is below ssl_min_protocol_version, which is TLSv1.2 by default")
	}
	for _, attempt := range slices.Concat(hosts...) {
		if attempt.TLSConfig != nil {
			attempt.TLSConfig.MinVersion, attempt.TLSConfig.MaxVersion = lowest, highest
		}
	}
	return nil
}

func (o options) setKeepalives(config *pgconn.Config) error {
	numbers := map[string]int{"keepalives": 1}
	for _, name := range []string{"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"} {
		if o[name] == "" {
			continue
		}
		n, err := strconv.ParseUint(o[name], 10, 31)
		if err != nil {
			return fmt.Errorf("%s must be a whole number", name)
		}
		numbers[name] = int(n)
	}
	dialer := &net.Dialer{Timeout: config.ConnectTimeout, KeepAlive: -1, KeepAliveConfig: net.KeepAliveConfig{
		Enable:   numbers["keepalives"] != 0,
		Idle:     time.Duration(numbers["keepalives_idle"]) * time.Second,
		Interval: time.Duration(numbers["keepalives_interval"]) * time.Second,
		Count:    numbers["keepalives_count"],
	}}
	config.DialFunc = dialer.DialContext
	return nil
}
