// Package conf turns xtomp.conf, or the same keys in YAML, TOML, JSON and the
// environment, into one validated [Config].
package conf

import (
	"cmp"
	"net/netip"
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
	// MoreErrorLogs are the error_log directives after the first.
	MoreErrorLogs []Log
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
	// AdminSSL makes the admin listener serve TLS.
	AdminSSL bool
	// PublishListen is the HOST:PORT that takes messages by HTTP, or empty for none.
	PublishListen string
	// PublishSSL makes that listener serve TLS.
	PublishSSL bool
	// SetRealIPFrom lists the proxies that are believed about a client's address.
	SetRealIPFrom []netip.Prefix

	limits.Limits
	ClientLimits
	// MaxAddressConnections bounds the connections from one IPv4 address or
	// IPv6 /64; 0 is no bound.
	MaxAddressConnections int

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
	// ShutdownDelay is how long the broker serves on, unready, before it stops.
	ShutdownDelay time.Duration
	// StateFile keeps stored messages from a stop to the next start; empty keeps none.
	StateFile string

	// Compat turns on version negotiation, transactions and other brokers' headers.
	Compat bool
	// Dialect is "activemq" or "rabbitmq", to behave as that broker does, or
	// empty. It implies Compat.
	Dialect string
	// Exchanges are those that the dialect "rabbitmq" has beside its built-in ones.
	Exchanges []Exchange

	// Faults allows FaultRules, Record, and the admin listener's routes for both.
	Faults bool
	// FaultRules are the fault blocks.
	FaultRules []Fault
	// Record is how many of the clients' latest frames are kept.
	Record int

	// Websockets makes every listener take WebSocket upgrades too.
	Websockets bool
	// WebsocketsOrigin lists the allowed origins, or "*"; empty is loopback only.
	WebsocketsOrigin []string
	// WebsocketsPing pings a silent WebSocket client before dropping it.
	WebsocketsPing bool
	// WebsocketsCompress accepts permessage-deflate.
	WebsocketsCompress bool
	// SockJS lists the paths under which SockJS is served, such as "/app" or "/".
	SockJS []string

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
	// JWT lets clients log in with JSON Web Tokens; nil does not.
	JWT *JWT
	// SenderHeader names the header in which the broker says who sent a message, or is empty.
	SenderHeader string
	// Accounts are the named users.
	Accounts []Account
	// Read and Write are the globs for clients whose account has neither.
	Read, Write []string

	// Destinations are the names and templates that clients may use.
	Destinations []Destination
	// Cluster joins this broker to others; nil is a lone broker.
	Cluster *Cluster
}

// A Log is one error_log directive. Its fields take the values of
// [Config.ErrorLog] and [Config.LogLevel].
type Log struct{ Target, Level string }

// ClientLimits are the limits of the server block that an account may replace.
// Zero is no bound.
type ClientLimits struct {
	// MaxFrameRate and MaxByteRate bound what one connection sends in a second.
	MaxFrameRate, MaxByteRate int
	// MaxUserConnections bounds the connections of one authenticated name.
	MaxUserConnections int
	// NoTempQueues refuses temporary destinations, as "temp_queues off" does.
	NoTempQueues bool
}

// An Exchange is one exchange directive.
type Exchange struct {
	Name string
	// Kind is "topic", "direct" or "fanout".
	Kind string
}

// A JWT is the jwt block. Start from [NewJWT], and set one of Secret, Key and JWKSURL.
type JWT struct {
	// Secret is an HMAC key.
	Secret string
	// Key is the PEM file of a public key.
	Key string
	// JWKSURL is the address of a key set.
	JWKSURL string
	// Issuer and Audience are required of a token, unless they are empty.
	Issuer, Audience string
	// UserClaim names the claim that has the user's name.
	UserClaim string
	// ReadClaim and WriteClaim name the claims that list globs, as an account does.
	ReadClaim, WriteClaim string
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
	// ProxyProtocol expects each connection to begin with a PROXY header.
	ProxyProtocol bool
	// IPv6Only keeps IPv4 clients away from a listener on [::].
	IPv6Only bool
	// Backlog bounds the connections that wait to be accepted; 0 is the system's bound.
	Backlog int
}

// An Account is one account block.
type Account struct {
	Name string
	// Passcode is plain text or a bcrypt hash.
	Passcode string
	// Read and Write are globs over destination names.
	Read, Write []string

	// These replace the server's [ClientLimits], unless they are nil.
	MaxFrameRate, MaxByteRate, MaxUserConnections *int
	NoTempQueues                                  *bool
}

// Limits returns the server's limits with the account's own in their place.
func (a *Account) Limits(server ClientLimits) ClientLimits {
	return ClientLimits{
		MaxFrameRate:       *cmp.Or(a.MaxFrameRate, &server.MaxFrameRate),
		MaxByteRate:        *cmp.Or(a.MaxByteRate, &server.MaxByteRate),
		MaxUserConnections: *cmp.Or(a.MaxUserConnections, &server.MaxUserConnections),
		NoTempQueues:       *cmp.Or(a.NoTempQueues, &server.NoTempQueues),
	}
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
	// MaxBytes bounds the memory that the destination holds; 0 is no bound.
	MaxBytes int64
	// MaxMessageSize bounds a body.
	MaxMessageSize int
	// Prefetch bounds the unacknowledged messages of one consumer.
	Prefetch int
	// SlowConsumer is "pace", "disconnect", "drop", "conflate", or empty to choose by client.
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

	// Priority makes a queue deliver the highest priority first.
	Priority bool
	// Presence reports who subscribes to a topic.
	Presence bool
	// LastValue makes a topic keep its newest message for new subscribers.
	LastValue bool
	// LastValueHeader makes it keep the newest for each value of this header.
	// It implies LastValue.
	LastValueHeader string
	// BatchInterval is how long a topic's messages may wait to share a write.
	BatchInterval time.Duration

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
