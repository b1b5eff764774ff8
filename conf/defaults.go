package conf

import (
	"time"

	"xtomp/limits"
)

const defaultLevel = "info"

// base returns the default of every directive outside a destination block.
func base() *Config {
	return &Config{
		ErrorLog: "stderr",
		LogLevel: defaultLevel,
		Limits: limits.Limits{
			Timeout:          60 * time.Second,
			MaxHeaders:       64,
			MaxHeaderSize:    16 << 10,
			MaxSubscriptions: 1024,
			MaxDestinations:  1_000_000,
			MaxPending:       32 << 20,
			MaxMemory:        1 << 30,
			PaceTimeout:      2 * time.Second,
		},
		HeartBeatWriteMin: 100 * time.Millisecond,
		HeartBeatGrace:    2,
		StatsInterval:     60 * time.Second,
		DrainTimeout:      10 * time.Second,
		WebsocketsPing:    true,
		SecretTimeout:     60 * time.Second,
	}
}

// NewDestination returns a topic with this name and every default.
func NewDestination(name string) Destination {
	return Destination{Name: name, MaxMessages: 100_000, MaxMessageSize: 1 << 20, Prefetch: 1000}
}

// Default returns the configuration of a broker that was given no file.
func Default() *Config {
	queue := func(name string) Destination {
		d := NewDestination(name)
		d.MinDelivery, d.MaxMessages = 1, 1_000_000
		return d
	}
	stat := NewDestination("/xtomp/stat")
	stat.WebReadBlock, stat.WebWriteBlock = true, true

	c := base()
	c.Listen = []Listener{{Network: "tcp", Address: "127.0.0.1:61613"}}
	c.AdminListen = "127.0.0.1:8181"
	c.Websockets = true
	c.Destinations = []Destination{
		NewDestination("memtop"), NewDestination("/topic/*"), stat, queue("memq"), queue("/queue/*"),
	}
	return c
}

// Embedded returns [Default] on a free loopback port with no admin listener,
// so that any number of brokers can run side by side in tests.
func Embedded() *Config {
	c := Default()
	c.Listen[0].Address, c.AdminListen = "127.0.0.1:0", ""
	return c
}

// newCluster returns the defaults of a cluster block.
func newCluster() *Cluster {
	return &Cluster{Name: "xtomp", Replicas: 1, Storage: "file"}
}

// NewJWT returns the defaults of a jwt block.
func NewJWT() *JWT {
	return &JWT{UserClaim: "sub", ReadClaim: "read", WriteClaim: "write"}
}
