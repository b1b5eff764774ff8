package conf

import (
	"math"

	"xtomp/conf/internal/value"
	"xtomp/limits"
)

// The blocks, by name.
const (
	top           = ""
	inEvents      = "events"
	inXtomp       = "xtomp"
	inServer      = "server"
	inCluster     = "cluster"
	inAccount     = "account"
	inDestination = "destination"
)

// parents gives the block that each block stands in.
var parents = map[string]string{
	inEvents: top, inXtomp: top, inServer: inXtomp,
	inCluster: inServer, inAccount: inServer, inDestination: inServer,
}

// A directive ties a name to its field. The tables below are all that parsing,
// checking, printing, variables and suggestions know about directives.
type directive struct {
	block, name string
	value       value.Value
	traits      traits
}

type traits int

const (
	single  traits = 0
	words   traits = 1 << iota // takes more than one argument
	repeats                    // may be given more than once
	secret                     // is never quoted
	input                      // names a file to read, which is looked for beside the config file
	ignored                    // belongs to the original broker and has no value here

	many = words | repeats
)

func (d directive) is(t traits) bool { return d.traits&t != 0 }

// key is the directive's name among viper's keys, which are flat.
func (d directive) key() string {
	if d.block == inCluster {
		return "cluster_" + d.name
	}
	return d.name
}

// memoryCeiling is far beyond any machine, and exact in a float64.
const memoryCeiling = 1 << 50

func (c *Config) directives() []directive {
	return []directive{
		{top, "error_log", errorLog{c}, words},
		{top, "pid", value.Text{To: &c.PID}, single},
		{top, "worker_rlimit_nofile", value.Count{To: &c.WorkerRlimitNofile, Zero: "auto"}, single},
		{top, "loops", value.Count{To: &c.Loops, Max: 1024, Zero: "auto"}, single},
		{inEvents, "worker_connections", value.Count{To: &c.WorkerConnections, Zero: "auto"}, single},
		{inXtomp, "server_name", value.Text{To: &c.ServerName}, single},

		{inServer, "listen", listeners{&c.Listen}, many},
		{inServer, "admin_listen", adminListener{&c.AdminListen}, single},
		{inServer, "admin_login", value.Text{To: &c.AdminLogin}, single},
		{inServer, "admin_passcode", value.Text{To: &c.AdminPasscode, Secret: true}, secret},
		{inServer, "compat", value.Switch{To: &c.Compat}, single},

		{inServer, "timeout", value.Time{To: &c.Timeout}, single},
		{inServer, "max_headers", value.Count{To: &c.MaxHeaders, Min: 1, Max: limits.HeadersCeiling}, single},
		{inServer, "max_header_size", value.Size[int]{To: &c.MaxHeaderSize, Max: limits.HeaderSizeCeiling}, single},
		{inServer, "max_subscriptions", value.Count{To: &c.MaxSubscriptions, Min: 1}, single},
		{inServer, "max_destinations", value.Count{To: &c.MaxDestinations, Min: 1}, single},
		{inServer, "max_pending", value.Size[int]{To: &c.MaxPending, Max: min(memoryCeiling, math.MaxInt)}, single},
		{inServer, "max_memory", value.Size[int64]{To: &c.MaxMemory, Max: memoryCeiling}, single},
		{inServer, "pace_timeout", value.Time{To: &c.PaceTimeout}, single},
		{inServer, "drain_timeout", value.Time{To: &c.DrainTimeout, Zero: "0"}, single},

		{inServer, "heart_beat_write_min", value.Time{To: &c.HeartBeatWriteMin, Zero: "none"}, single},
		{inServer, "heart_beat_write_max", value.Time{To: &c.HeartBeatWriteMax, Zero: "none"}, single},
		{inServer, "heart_beat_read", value.Time{To: &c.HeartBeatRead, Zero: "none"}, single},
		{inServer, "heart_beat_grace", value.Factor{To: &c.HeartBeatGrace}, single},

		{inServer, "stats_interval", value.Time{To: &c.StatsInterval}, single},
		{inServer, "log_messages_dir", value.Text{To: &c.LogMessagesDir}, single},

		{inServer, "websockets", value.Switch{To: &c.Websockets}, single},
		{inServer, "websockets_origin", value.List{To: &c.WebsocketsOrigin, Tidy: tidyOrigin, Valid: validOrigin}, many},
		{inServer, "websockets_ping", value.Switch{To: &c.WebsocketsPing}, single},

		{inServer, "ssl_certificate", value.Text{To: &c.SSLCertificate}, input},
		{inServer, "ssl_certificate_key", value.Text{To: &c.SSLCertificateKey}, input},
		{inServer, "ssl_client_certificate", value.Text{To: &c.SSLClientCertificate}, input},

		{inServer, "login", value.Text{To: &c.Login, Valid: validName}, single},
		{inServer, "passcode", value.Text{To: &c.Passcode, Secret: true}, secret},
		{inServer, "secret", value.Text{To: &c.Secret, Secret: true}, secret},
		{inServer, "secret_timeout", value.Time{To: &c.SecretTimeout, Bare: "ms"}, single},
		{inServer, "read", value.List{To: &c.Read}, many},
		{inServer, "write", value.List{To: &c.Write}, many},
	}
}

var ignoredDirectives = []directive{
	{top, "user", nil, ignored | words},
	{top, "daemon", nil, ignored},
	{top, "master_process", nil, ignored},
	{top, "worker_processes", nil, ignored},
	{inServer, "protocol", nil, ignored},
	{inServer, "request_client_buffer", nil, ignored},
	{inServer, "response_client_buffer", nil, ignored},
}

func (a *Account) directives() []directive {
	return []directive{
		{inAccount, "name", value.Text{To: &a.Name, Valid: validName}, single},
		{inAccount, "passcode", value.Text{To: &a.Passcode, Secret: true}, secret},
		{inAccount, "read", value.List{To: &a.Read}, many},
		{inAccount, "write", value.List{To: &a.Write}, many},
	}
}

func (d *Destination) directives() []directive {
	const in = inDestination
	return []directive{
		{in, "name", value.Text{To: &d.Name, Valid: validTemplate}, single},
		{in, "min_delivery", value.Count{To: &d.MinDelivery}, single},
		{in, "max_connections", value.Count{To: &d.MaxConnections, Zero: "unlimited"}, single},
		{in, "max_messages", value.Count{To: &d.MaxMessages, Min: 1}, single},
		{in, "max_message_size", value.Size[int]{To: &d.MaxMessageSize, Max: limits.MessageSizeCeiling}, single},
		{in, "prefetch", value.Count{To: &d.Prefetch, Min: 1}, single},
		{in, "slow_consumer", value.Choice{To: &d.SlowConsumer, Of: []string{"pace", "disconnect", "drop", ""}}, single},
		{in, "no_subscribers", value.Choice{To: &d.NoSubscribers, Of: []string{"buffer", "drop", ""}}, single},
		{in, "filter", value.Switch{To: &d.Filter, Also: "required"}, single},
		{in, "filter_header", value.Text{To: &d.FilterHeader, Valid: validName}, single},
		{in, "filter_user", value.Switch{To: &d.FilterUser}, single},
		{in, "expiry", value.Time{To: &d.Expiry, Zero: "never"}, single},
		{in, "idle_expiry", value.Time{To: &d.IdleExpiry, Zero: "never"}, single},
		{in, "max_deliveries", value.Count{To: &d.MaxDeliveries, Zero: "unlimited"}, single},
		{in, "dead_letter", value.Text{To: &d.DeadLetter, Valid: validTarget}, single},
		{in, "history", value.Count{To: &d.History, Zero: "none"}, single},
		{in, "dedup_window", value.Time{To: &d.DedupWindow, Zero: "none"}, single},
		{in, "stats", value.Switch{To: &d.Stats}, single},
		{in, "log_messages", value.Switch{To: &d.LogMessages}, single},
		{in, "web_read_block", value.Switch{To: &d.WebReadBlock}, single},
		{in, "web_write_block", value.Switch{To: &d.WebWriteBlock}, single},
		{in, "shared", value.Switch{To: &d.Shared}, single},
	}
}

func (c *Cluster) directives() []directive {
	const in = inCluster
	return []directive{
		{in, "url", value.List{To: &c.URL, Valid: validNATSURL, Hide: hideUserinfo}, many | secret},
		{in, "name", value.Text{To: &c.Name, Valid: validClusterName}, single},
		{in, "user", value.Text{To: &c.User}, single},
		{in, "password", value.Text{To: &c.Password, Secret: true}, secret},
		{in, "token", value.Text{To: &c.Token, Secret: true}, secret},
		{in, "credentials", value.Text{To: &c.Credentials}, input},
		{in, "ssl_trusted_certificate", value.Text{To: &c.SSLTrustedCertificate}, input},
		{in, "ssl_certificate", value.Text{To: &c.SSLCertificate}, input},
		{in, "ssl_certificate_key", value.Text{To: &c.SSLCertificateKey}, input},
		{in, "replicas", value.Count{To: &c.Replicas, Min: 1, Max: 5}, single},
		{in, "storage", value.Choice{To: &c.Storage, Of: []string{"file", "memory"}}, single},
	}
}

// A section is the directives of one part of a Config: the cluster, an account, a
// destination, or everything else.
type section struct {
	place
	directives []directive
}

func (c *Config) sections() []section {
	all := []section{{place{}, c.directives()}}
	if c.Cluster != nil {
		all = append(all, section{place{block: inCluster}, c.Cluster.directives()})
	}
	for i := range c.Accounts {
		all = append(all, section{place{block: inAccount, index: i}, c.Accounts[i].directives()})
	}
	for i := range c.Destinations {
		all = append(all, section{place{block: inDestination, index: i}, c.Destinations[i].directives()})
	}
	return all
}
