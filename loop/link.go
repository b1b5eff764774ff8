package loop

// A LinkStatus describes a broker's connection to the rest of its cluster.
type LinkStatus struct {
	// Connected is set while shared destinations can be reached.
	Connected bool
	// Server is the address of the NATS server in use, without credentials.
	Server string
	// Reconnects counts the times that the connection was made again.
	Reconnects uint64
	// Error says why it is not connected.
	Error string
}

// Link describes the connection to the cluster, if the broker is part of one.
func (b *Broker) Link() (status LinkStatus, clustered bool) {
	if b.settings.Load().Cluster == nil {
		return LinkStatus{}, false
	}
	return LinkStatus{Error: "this broker has no link to NATS"}, true
}
