// Package conf turns xtomp.conf, or the same keys in YAML, TOML, JSON and the
// environment, into one validated [Config].
package conf

import (
	"time"

	"xtomp/limits"
)

// A Config is everything that a broker can be told. Each field is named after
// its directive, and sizes are in bytes. Start from [Default] or [Embedded]:
// the zero value is not valid.
type Config struct {
	// ErrorLog is "stderr", "stdout", "off", a file's path or "syslog:server=…".
	ErrorLog string
	// LogLevel is the level given with error_log, by nginx's name for it.
	LogLevel string
	// PID is the file that holds the process id, or empty.
	PID string
	// WorkerRlimitNofile is the descriptor limit to ask for; 0 is the hard limit.
	WorkerRlimitNofile int
	// Loops is the number of event loops; 0 is one per core.
	Loops int
	// WorkerConnections bounds the connections; 0 is what descriptors allow.
	WorkerConnections int
	// ServerName names this broker to its operators.
	ServerName string

	// Listen has the addresses on which clients are served.
	Listen []Listener
	// AdminListen is the HOST:PORT of the admin listener, or empty for none.
	AdminListen string
	// AdminLogin and AdminPasscode guard the admin listener.
	AdminLogin, AdminPasscode string

	limits.Limits

	// HeartBeatWriteMin is the shortest interval that a client may ask for.
	HeartBeatWriteMin time.Duration
	// HeartBeatWriteMax is the longest interval between the broker's beats; 0 is no bound.
	HeartBeatWriteMax time.Duration
	// HeartBeatRead is the longest interval that a client may promise; 0 is no bound.
	HeartBeatRead time.Duration
	// HeartBeatGrace is how many promised intervals of silence drop a client.
	HeartBeatGrace float64

	// StatsInterval is the time between reports to /xtomp/stat.
	StatsInterval time.Duration
	// LogMessagesDir holds uber.stomp; empty is the working directory.
	LogMessagesDir string
	// DrainTimeout bounds the flush of output when the broker stops.
	DrainTimeout time.Duration
	// Compat turns on version negotiation and transactions.
	Compat bool

	// Websockets makes every listener take WebSocket upgrades too.
	Websockets bool
	// WebsocketsOrigin lists the allowed origins, or "*"; empty is loopback only.
	WebsocketsOrigin []string
	// WebsocketsPing pings a silent WebSocket client before dropping it.
	WebsocketsPing bool

	// SSLCertificate and SSLCertificateKey are the PEM files of ssl listeners.
	SSLCertificate, SSLCertificateKey string
	// SSLClientCertificate is the PEM file of the authorities that must have
	// signed a client's certificate, or empty to ask for none.
	SSLClientCertificate string

	// Login and Passcode are credentials that all clients may share.
	Login, Passcode string
	// Secret signs login tokens, which are valid for SecretTimeout either side of now.
	Secret        string
	SecretTimeout time.Duration
	// Accounts are the named users.
	Accounts []Account
	// Read and Write are the globs for clients whose account has neither.
	Read, Write []string

	// Destinations are the names and templates that clients may use.
	Destinations []Destination
	// Cluster joins this broker to others; nil is a lone broker.
	Cluster *Cluster
}

// A Listener is one listen directive.
type Listener struct {
	// Network is "tcp" or "unix".
	Network string
	// Address is HOST:PORT, with an empty host for every interface, or a path.
	Address string
	// Web makes every client here a web client.
	Web bool
	// SSL serves TLS.
	SSL bool
}

// An Account is one account block.
type Account struct {
	Name string
	// Passcode is plain text or a bcrypt hash.
	Passcode string
	// Read and Write are globs over destination names.
	Read, Write []string
}

// A Destination is one destination block. Start from [NewDestination].
type Destination struct {
	// Name is an exact name, or a template if it ends in "*".
	Name string
	// MinDelivery is 0 for a topic, 1 for a queue and more for a held topic.
	MinDelivery int
	// MaxConnections bounds the subscribers; 0 is no bound.
	MaxConnections int
	// MaxMessages bounds the waiting and unacknowledged messages.
	MaxMessages int
	// MaxMessageSize bounds a body.
	MaxMessageSize int
	// Prefetch bounds the unacknowledged messages of one consumer.
	Prefetch int
	// SlowConsumer is "pace", "disconnect", "drop", or empty to choose by client.
	SlowConsumer string
	// NoSubscribers is "buffer", "drop", or empty for what the kind implies.
	NoSubscribers string

	// Filter routes each message by the value of its FilterHeader.
	Filter       bool
	FilterHeader string
	// FilterUser lets a client filter only on its own name.
	FilterUser bool

	// Expiry is how long a message is stored; 0 is for ever.
	Expiry time.Duration
	// IdleExpiry deletes a template's queue after this long unused; 0 is never.
	IdleExpiry time.Duration
	// MaxDeliveries bounds the deliveries of one message; 0 is no bound.
	MaxDeliveries int
	// DeadLetter receives the messages that this destination gives up on.
	DeadLetter string
	// History is how many messages a topic keeps for late subscribers.
	History int
	// DedupWindow is how long a dedup-id is remembered; 0 is not at all.
	DedupWindow time.Duration

	// Stats reports this destination to /xtomp/stat.
	Stats bool
	// LogMessages appends its messages to uber.stomp.
	LogMessages bool
	// WebReadBlock and WebWriteBlock keep web clients out.
	WebReadBlock, WebWriteBlock bool
	// Shared makes the destination span the cluster.
	Shared bool
}

// A Cluster is the cluster block.
type Cluster struct {
	// URL lists the NATS servers.
	URL []string
	// Name is the cluster's name. Brokers with the same name share destinations.
	Name string
	// User and Password, Token, or the Credentials file log in to NATS.
	User, Password, Token, Credentials string
	// SSLTrustedCertificate is the PEM file of the authorities that sign the servers' certificates.
	SSLTrustedCertificate string
	// SSLCertificate and SSLCertificateKey identify this broker to NATS.
	SSLCertificate, SSLCertificateKey string
	// Replicas is the number of copies of each shared queue.
	Replicas int
	// Storage is "file" or "memory".
	Storage string
}
