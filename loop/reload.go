package loop

import (
	"fmt"
	"reflect"
	"slices"

	"xtomp/conf"
	"xtomp/loop/internal/dispatch"
	"xtomp/loop/internal/route"
)

// Reload puts a new configuration into force without dropping a connection,
// except those that it no longer allows. Destinations that it leaves out stay
// until a restart, so that no stored message is lost. If it returns an error,
// nothing has changed.
func (b *Broker) Reload(cfg *conf.Config) error {
	b.running.Lock()
	defer b.running.Unlock()
	if b.stopped {
		return errStopped
	}
	cfg, tlsConfig, err := prepare(cfg)
	if err != nil {
		return err
	}
	old := b.settings.Load()
	kept := keepDestinations(old.Config, cfg)
	settings := route.NewSettings(cfg)
	if err := checkReload(old, settings); err != nil {
		return err
	}
	useKeys, err := b.prepareKeys(cfg)
	if err != nil {
		return err
	}
	if err := b.switchFiles(old.Config, cfg); err != nil {
		return err
	}
	if len(kept) > 0 {
		b.log.Warn().Int("count", len(kept)).Strs("destinations", kept[:min(len(kept), 100)]).Msg("these are no longer configured, and stay until a restart")
	}

	useKeys()
	b.settings.Store(settings)
	b.tls.Store(tlsConfig)
	b.limitSessions(cfg)
	if b.faults != nil {
		b.faults.Configure(cfg)
	}
	surveyLoops(b, func(d *dispatch.Dispatcher, done func(struct{})) {
		d.Configure(settings, func() { done(struct{}{}) })
	})
	b.stats.reload()
	return nil
}

// switchFiles takes up the state file and the audit trail of next, or else neither.
func (b *Broker) switchFiles(old, next *conf.Config) error {
	if next.StateFile == old.StateFile {
		return b.audit.configure(next, b.log)
	}
	claimed, err := claimAnother(next.StateFile)
	if err == nil {
		err = b.audit.configure(next, b.log)
	}
	if err == nil {
		b.state, claimed = claimed, b.state
	}
	claimed.release()
	return err
}

// keepDestinations adds to next the blocks that only old has, and returns their names.
func keepDestinations(old, next *conf.Config) (kept []string) {
	configured := make(map[string]bool, len(next.Destinations))
	for _, d := range next.Destinations {
		configured[d.Name] = true
	}
	for _, d := range old.Destinations {
		if !configured[d.Name] {
			next.Destinations, kept = append(next.Destinations, d), append(kept, d.Name)
		}
	}
	return kept
}

// checkReload refuses the changes that need a restart.
func checkReload(old, next *route.Settings) error {
	var changed string
	switch {
	case !slices.Equal(old.Listen, next.Listen):
		changed = "listen"
	case old.AdminListen != next.AdminListen || old.AdminSSL != next.AdminSSL:
		changed = "admin_listen"
	case old.PublishListen != next.PublishListen || old.PublishSSL != next.PublishSSL:
		changed = "publish_listen"
	case old.Dialect != next.Dialect:
		changed = "dialect"
	case old.Faults != next.Faults:
		changed = "faults"
	case old.Loops != next.Loops:
		changed = "loops"
	case !reflect.DeepEqual(old.Cluster, next.Cluster):
		changed = "cluster"
	}
	if changed != "" {
		return fmt.Errorf("a change to %s needs a restart", changed)
	}
	for _, d := range next.Destinations {
		if was, now := old.Kind(d.Name), next.Kind(d.Name); was != "" && was != now {
			return fmt.Errorf("changing destination %q from a %s to a %s needs a restart", d.Name, was, now)
		}
	}
	return nil
}
