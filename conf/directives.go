package conf

import (
	"math"
	"slices"
	"strings"

	"xtomp/conf/internal/value"
	"xtomp/internal/ws"
	"xtomp/limits"
)

// The blocks, by name.
const (
	top           = ""
	inEvents      = "events"
	inXtomp       = "xtomp"
	inServer      = "server"
	inCluster     = "cluster"
	inJWT         = "jwt"
	inFault       = "fault"
	inAccount     = "account"
	inDestination = "destination"
)

// parents gives the block that each block stands in.
var parents = map[string]string{
	inEvents: top, inXtomp: top, inServer: inXtomp,
	inCluster: inServer, inJWT: inServer, inFault: inServer, inAccount: inServer, inDestination: inServer,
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
	commas                     // a variable or flag gives several statements, with commas between them

	many = words | repeats
)

func (d directive) is(t traits) bool { return d.traits&t != 0 }

// key is the directive's name among viper's keys, which are flat.
func (d directive) key() string {
	if d.block == inCluster || d.block == inJWT {
		return d.block + "_" + d.name
	}
	return d.name
}

// memoryCeiling is far beyond any machine, and exact in a float64.
const memoryCeiling = 1 << 50

// rateCeiling is the most bytes a second that can be a limit.
const rateCeiling = min(1<<40, math.MaxInt)

// The values that both the server and an account take.
func bound(n *int) value.Value        { return value.Count{To: n, Zero: "unlimited"} }
func byteRate(n *int) value.Value     { return value.Size[int]{To: n, Max: rateCeiling, Zero: "unlimited"} }
func offSwitch(off *bool) value.Value { return value.Switch{To: off, Inverted: true} }

func (c *Config) directives() []directive {
	return []directive{
		{top, "error_log", &errorLogs{c: c}, many},
		{top, "pid", value.Text{To: &c.PID}, single},
		{top, "worker_rlimit_nofile", value.Count{To: &c.WorkerRlimitNofile, Zero: "auto"}, single},
		{top, "loops", value.Count{To: &c.Loops, Max: 1024, Zero: "auto"}, single},
		{inEvents, "worker_connections", value.Count{To: &c.WorkerConnections, Zero: "auto"}, single},
		{inXtomp, "server_name", value.Text{To: &c.ServerName}, single},

		{inServer, "listen", listeners{&c.Listen}, many | commas},
		{inServer, "admin_listen", httpListener{&c.AdminListen, &c.AdminSSL, "127.0.0.1"}, words},
		{inServer, "admin_login", value.Text{To: &c.AdminLogin}, single},
		{inServer, "admin_passcode", value.Text{To: &c.AdminPasscode, Secret: true}, secret},
		{inServer, "publish_listen", httpListener{&c.PublishListen, &c.PublishSSL, ""}, words},
		{inServer, "set_real_ip_from", networks{&c.SetRealIPFrom}, many},

		{inServer, "compat", value.Switch{To: &c.Compat}, single},
		{inServer, "dialect", dialect{&c.Dialect}, single},
		{inServer, "exchange", exchanges{&c.Exchanges}, many | commas},
		{inServer, "faults", value.Switch{To: &c.Faults}, single},
		{inServer, "record", value.Count{To: &c.Record, Max: 1_000_000, Zero: "none"}, single},

		{inServer, "timeout", value.Time{To: &c.Timeout}, single},
		{inServer, "max_headers", value.Count{To: &c.MaxHeaders, Min: 1, Max: limits.HeadersCeiling}, single},
		{inServer, "max_header_size", value.Size[int]{To: &c.MaxHeaderSize, Max: limits.HeaderSizeCeiling}, single},
		{inServer, "max_subscriptions", value.Count{To: &c.MaxSubscriptions, Min: 1}, single},
		{inServer, "max_destinations", value.Count{To: &c.MaxDestinations, Min: 1}, single},
		{inServer, "max_pending", value.Size[int]{To: &c.MaxPending, Max: min(memoryCeiling, math.MaxInt)}, single},
		{inServer, "max_memory", value.Size[int64]{To: &c.MaxMemory, Max: memoryCeiling}, single},
		{inServer, "pace_timeout", value.Time{To: &c.PaceTimeout}, single},
		{inServer, "max_frame_rate", bound(&c.MaxFrameRate), single},
		{inServer, "max_byte_rate", byteRate(&c.MaxByteRate), single},
		{inServer, "max_user_connections", bound(&c.MaxUserConnections), single},
		{inServer, "max_address_connections", bound(&c.MaxAddressConnections), single},
		{inServer, "temp_queues", offSwitch(&c.NoTempQueues), single},

		{inServer, "shutdown_delay", value.Time{To: &c.ShutdownDelay, Zero: "0"}, single},
		{inServer, "drain_timeout", value.Time{To: &c.DrainTimeout, Zero: "0"}, single},
		{inServer, "state_file", value.Text{To: &c.StateFile}, single},

		{inServer, "heart_beat_write_min", value.Time{To: &c.HeartBeatWriteMin, Zero: "none"}, single},
		{inServer, "heart_beat_write_max", value.Time{To: &c.HeartBeatWriteMax, Zero: "none"}, single},
		{inServer, "heart_beat_read", value.Time{To: &c.HeartBeatRead, Zero: "none"}, single},
		{inServer, "heart_beat_grace", value.Factor{To: &c.HeartBeatGrace}, single},

		{inServer, "stats_interval", value.Time{To: &c.StatsInterval}, single},
		{inServer, "log_messages_dir", value.Text{To: &c.LogMessagesDir}, single},

		{inServer, "websockets", value.Switch{To: &c.Websockets}, single},
		{inServer, "websockets_origin", value.List{To: &c.WebsocketsOrigin, Tidy: ws.TidyOrigin, Valid: validOrigin}, many},
		{inServer, "websockets_ping", value.Switch{To: &c.WebsocketsPing}, single},
		{inServer, "websockets_compress", value.Switch{To: &c.WebsocketsCompress}, single},
		{inServer, "sockjs", value.List{To: &c.SockJS, Tidy: tidyPrefix, Valid: validPrefix}, many},

		{inServer, "ssl_certificate", value.Text{To: &c.SSLCertificate}, input},
		{inServer, "ssl_certificate_key", value.Text{To: &c.SSLCertificateKey}, input},
		{inServer, "ssl_client_certificate", value.Text{To: &c.SSLClientCertificate}, input},

		{inServer, "login", value.Text{To: &c.Login, Valid: validName}, single},
		{inServer, "passcode", value.Text{To: &c.Passcode, Secret: true}, secret},
		{inServer, "secret", value.Text{To: &c.Secret, Secret: true}, secret},
		{inServer, "secret_timeout", value.Time{To: &c.SecretTimeout, Bare: "ms"}, single},
		{inServer, "sender_header", value.Text{To: &c.SenderHeader, Valid: validSenderHeader}, single},
		{inServer, "read", value.List{To: &c.Read}, many},
		{inServer, "write", value.List{To: &c.Write}, many},
	}
}

// includeDirective may stand anywhere, and is replaced before the others are looked at.
var includeDirective = directive{top, "include", nil, repeats}

// ignoredDirectives tune nginx, on which the original broker is built, or the original itself.
var ignoredDirectives = slices.Concat(
	ignore(top, single, "daemon master_process worker_processes worker_priority worker_rlimit_core worker_shutdown_timeout"),
	ignore(top, single, "timer_resolution pcre_jit lock_file debug_points ssl_engine working_directory"),
	ignore(top, words, "user worker_cpu_affinity"),
	ignore(top, many, "env thread_pool load_module"),
	ignore(inEvents, single, "use multi_accept accept_mutex accept_mutex_delay epoll_events worker_aio_requests"),
	ignore(inEvents, repeats, "debug_connection"),
	ignore(inServer, single, "protocol request_client_buffer response_client_buffer so_keepalive tcp_nodelay resolver_timeout"),
	ignore(inServer, words, "resolver"),
)

func ignore(block string, t traits, names string) (table []directive) {
	for name := range strings.FieldsSeq(names) {
		table = append(table, directive{block, name, nil, ignored | t})
	}
	return table
}

func (a *Account) directives() []directive {
	return []directive{
		{inAccount, "name", value.Text{To: &a.Name, Valid: validName}, single},
		{inAccount, "passcode", value.Text{To: &a.Passcode, Secret: true}, secret},
		{inAccount, "read", value.List{To: &a.Read}, many},
		{inAccount, "write", value.List{To: &a.Write}, many},
		{inAccount, "max_frame_rate", value.Optional[int]{To: &a.MaxFrameRate, Of: bound}, single},
		{inAccount, "max_byte_rate", value.Optional[int]{To: &a.MaxByteRate, Of: byteRate}, single},
		{inAccount, "max_user_connections", value.Optional[int]{To: &a.MaxUserConnections, Of: bound}, single},
		{inAccount, "temp_queues", value.Optional[bool]{To: &a.NoTempQueues, Of: offSwitch}, single},
	}
}

func (d *Destination) directives() []directive {
	const in = inDestination
	return []directive{
		{in, "name", value.Text{To: &d.Name, Valid: validTemplate}, single},
		{in, "min_delivery", value.Count{To: &d.MinDelivery}, single},
		{in, "max_connections", value.Count{To: &d.MaxConnections, Zero: "unlimited"}, single},
		{in, "max_messages", value.Count{To: &d.MaxMessages, Min: 1}, single},
		{in, "max_bytes", value.Size[int64]{To: &d.MaxBytes, Max: memoryCeiling, Zero: "unlimited"}, single},
		{in, "max_message_size", value.Size[int]{To: &d.MaxMessageSize, Max: limits.MessageSizeCeiling}, single},
		{in, "prefetch", value.Count{To: &d.Prefetch, Min: 1}, single},
		{in, "slow_consumer", value.Choice{To: &d.SlowConsumer, Of: []string{"pace", "disconnect", "drop", "conflate", ""}}, single},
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
		{in, "priority", value.Switch{To: &d.Priority}, single},
		{in, "presence", value.Switch{To: &d.Presence}, single},
		{in, "last_value", value.Switch{To: &d.LastValue}, single},
		{in, "last_value_header", value.Text{To: &d.LastValueHeader, Valid: validPassedHeader}, single},
		{in, "batch_interval", value.Time{To: &d.BatchInterval, Zero: "none"}, single},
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

func (j *JWT) directives() []directive {
	const in = inJWT
	return []directive{
		{in, "secret", value.Text{To: &j.Secret, Secret: true}, secret},
		{in, "key", value.Text{To: &j.Key}, input},
		{in, "jwks_url", keySetURL{value.Text{To: &j.JWKSURL, Valid: validHTTPURL}}, secret},
		{in, "issuer", value.Text{To: &j.Issuer}, single},
		{in, "audience", value.Text{To: &j.Audience}, single},
		{in, "user_claim", value.Text{To: &j.UserClaim}, single},
		{in, "read_claim", value.Text{To: &j.ReadClaim}, single},
		{in, "write_claim", value.Text{To: &j.WriteClaim}, single},
	}
}

// scratch returns the directives of a block, tied to fields that nothing else uses.
func scratch(block string) []directive {
	switch block {
	case inAccount:
		return new(Account).directives()
	case inDestination:
		return new(Destination).directives()
	case inCluster:
		return new(Cluster).directives()
	case inJWT:
		return new(JWT).directives()
	case inFault:
		return new(Fault).directives()
	}
	return base().directives()
}

// A section is the directives of one part of a Config: a block within the
// server block, or everything else.
type section struct {
	place
	directives []directive
}

func (c *Config) sections() []section {
	all := []section{{place{}, c.directives()}}
	if c.Cluster != nil {
		all = append(all, section{place{block: inCluster}, c.Cluster.directives()})
	}
	if c.JWT != nil {
		all = append(all, section{place{block: inJWT}, c.JWT.directives()})
	}
	for i := range c.FaultRules {
		all = append(all, section{place{block: inFault, index: i}, c.FaultRules[i].directives()})
	}
	for i := range c.Accounts {
		all = append(all, section{place{block: inAccount, index: i}, c.Accounts[i].directives()})
	}
	for i := range c.Destinations {
		all = append(all, section{place{block: inDestination, index: i}, c.Destinations[i].directives()})
	}
	return all
}
