package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"xtomp/conf"
	"xtomp/internal/admin"
	"xtomp/internal/cluster"
	"xtomp/internal/logging"
	"xtomp/internal/publish"
	"xtomp/loop"
)

// A server is a running broker and the process around it.
type server struct {
	source *configSource
	// initial is the configuration at start, which still rules what a reload cannot change.
	initial *conf.Config
	// saves says that the configuration in force has a state_file, and warnings are about it.
	saves    bool
	warnings []string
	log      *logging.Log
	broker   *loop.Broker
	// http has the admin listener's server and then the publish listener's, if they exist.
	http []httpServer
	tls  httpTLS
}

// serve runs a broker until it is told to stop.
func serve(source *configSource) error {
	// Signals are caught before anything can show that the broker is up. A
	// burst of reloads cannot crowd out a stop, which has a channel of its own.
	reloads, stops := make(chan os.Signal, 1), make(chan os.Signal, 2)
	signal.Notify(reloads, syscall.SIGHUP)
	signal.Notify(stops, syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT)
	signal.Ignore(syscall.SIGPIPE) // losing the log's reader must not lose the queues

	cfg, warnings, err := source.load()
	if err != nil {
		return err
	}
	s := &server{source: source, initial: cfg}
	targets, _ := logsOf(cfg)
	if s.log, err = logging.Open(targets...); err != nil {
		return fmt.Errorf("error_log: %w", err)
	}
	defer s.log.Close()
	s.adopt(cfg, warnings)
	if err := setDescriptorLimit(cfg.WorkerRlimitNofile); err != nil {
		s.log.Notify(err.Error())
	}

	if err := s.start(cfg); err != nil {
		return err
	}
	s.namePickedPorts(cfg)
	for _, h := range s.http {
		defer h.Close() // after the drain, so that requests are answered during it
	}
	// Only now: a second broker that fails to listen must leave the first one's file alone.
	if err := writePID(cfg.PID); err != nil {
		return errors.Join(err, s.broker.Shutdown(context.Background()))
	}
	defer removePID(cfg.PID)
	defer tuneRuntime(cfg.Loops, s.broker.MemoryUsed)()

	for {
		select {
		case <-reloads:
			s.reload()
		case sig := <-stops:
			s.log.Info().Stringer("signal", sig).Msg("draining; a second signal cuts that short")
			return s.drain(stops, 200*time.Millisecond)
		}
	}
}

// start binds the HTTP listeners first, so that no client is served by a
// broker that is about to fail for want of one.
func (s *server) start(cfg *conf.Config) error {
	tlsConfig, err := loadHTTPTLS(cfg)
	if err != nil {
		return err
	}
	s.tls.Store(tlsConfig)
	forAdmin, skipped := s.tls.listen("admin_listen", cfg.AdminListen, cfg.AdminSSL)
	if skipped != nil && s.askedForAdmin() {
		return skipped
	}
	var member cluster.Member
	forPublishing, err := s.tls.listen("publish_listen", cfg.PublishListen, cfg.PublishSSL)
	if err == nil {
		s.broker, err = loop.Start(cfg, loop.WithLogger(s.log.Logger), member.Join())
	}
	if err != nil {
		for _, l := range []net.Listener{forAdmin, forPublishing} {
			if l != nil {
				_ = l.Close()
			}
		}
		return err
	}

	if forAdmin != nil {
		s.http = append(s.http, admin.Serve(forAdmin, s.broker, member.Link, cfg, s.log.Logger))
		s.announce(cfg.AdminListen).Str("url", rootURL(forAdmin, cfg.AdminSSL)).Msg("serving the console")
	} else if skipped != nil {
		s.log.Warn().Err(skipped).Msg("going on without the console; choose its address with --admin-listen")
	}
	if forPublishing != nil {
		s.http = append(s.http, publish.Serve(forPublishing, s.broker, cfg, s.log.Logger))
		s.announce(cfg.PublishListen).Str("url", rootURL(forPublishing, cfg.PublishSSL)+"publish").Msg("taking messages by HTTP")
	}
	return nil
}

// announce starts the line about a listener, which no level hides if it tells what port 0 became.
func (s *server) announce(address string) *zerolog.Event {
	if strings.HasSuffix(address, ":0") && !s.log.Info().Enabled() {
		return s.log.Log().Str(zerolog.LevelFieldName, "info")
	}
	return s.log.Info()
}

// namePickedPorts logs what port 0 became, if the log's level has hidden that.
func (s *server) namePickedPorts(cfg *conf.Config) {
	for i, address := range s.broker.Addrs() {
		if !s.log.Info().Enabled() {
			s.announce(cfg.Listen[i].Address).Stringer("address", address).Msg("listening")
		}
	}
}

// askedForAdmin is false if admin_listen is only the default of a broker with
// no file, which must not keep a second one from starting.
func (s *server) askedForAdmin() bool {
	return s.source.file != "" || s.source.overrides.Changed("admin-listen") || os.Getenv("XTOMP_ADMIN_LISTEN") != ""
}

// adopt applies what a configuration says about the process, and can say again.
func (s *server) adopt(cfg *conf.Config, warnings []string) {
	_, levels := logsOf(cfg)
	s.log.SetLevels(levels...)
	s.saves, s.warnings = cfg.StateFile != "", warnings
	setMemoryLimit(cfg.MaxMemory)
	for _, warning := range warnings {
		s.log.Notify(warning)
	}
}

// logsOf returns the target and the level of each error_log.
func logsOf(cfg *conf.Config) (targets, levels []string) {
	targets, levels = []string{cfg.ErrorLog}, []string{cfg.LogLevel}
	for _, log := range cfg.MoreErrorLogs {
		targets, levels = append(targets, log.Target), append(levels, log.Level)
	}
	return targets, levels
}

func (s *server) reload() {
	if err := s.log.Reopen(); err != nil {
		s.log.Error().Err(err).Msg("cannot reopen the log")
	}
	if err := s.reconfigure(); err != nil {
		s.log.Error().Err(err).Msg("reload refused; nothing has changed")
		return
	}
	s.log.Info().Msg("reloaded")
}

func (s *server) reconfigure() error {
	// A file caught half saved, or a pipe that was read at start, would load as
	// the defaults and so turn authentication off.
	if info, err := os.Stat(s.source.file); err == nil && info.Size() == 0 {
		return fmt.Errorf("%s is empty, or cannot be read twice", s.source.file)
	}
	cfg, warnings, err := s.source.load()
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		// The same goes for an included file, unless it was empty before.
		if file, blank := strings.CutSuffix(warning, " has no directives"); blank && (file == s.source.file || !slices.Contains(s.warnings, warning)) {
			return errors.New(warning)
		}
	}
	tlsConfig, err := loadHTTPTLS(cfg)
	if err != nil {
		return err
	}
	if err := s.broker.Reload(cfg); err != nil {
		return err
	}
	s.tls.Store(tlsConfig)
	for _, h := range s.http {
		h.Reload(cfg)
	}
	old := s.initial
	oldTargets, _ := logsOf(old)
	targets, _ := logsOf(cfg)
	if !slices.Equal(targets, oldTargets) || cfg.PID != old.PID || cfg.WorkerRlimitNofile != old.WorkerRlimitNofile {
		warnings = append(warnings, "a change to error_log's target, pid or worker_rlimit_nofile waits for a restart")
	}
	s.adopt(cfg, warnings)
	return nil
}

// drain stops the broker. A second signal ends the process at once, unless
// there is a state file to write: then it only ends the wait for clients, and a
// third is needed. A signal that comes within echo of the last is the same
// again, since timeout(1) signals both the process and its group.
func (s *server) drain(stops <-chan os.Signal, echo time.Duration) error {
	patient, hurry := context.WithCancel(context.Background())
	defer hurry()
	stopped := make(chan error, 1)
	go func() { stopped <- s.broker.Shutdown(patient) }()
	for last := time.Now(); ; {
		select {
		case err := <-stopped:
			return err
		case <-stops:
		}
		switch {
		case time.Since(last) <= echo:
		case !s.saves:
			return errors.New("stopped by a second signal, without draining")
		case patient.Err() != nil:
			return errors.New("stopped by a third signal, before state_file was written")
		default:
			s.log.Notify("no longer waiting for clients; a third signal exits at once, and loses the stored messages")
			hurry()
			last = time.Now()
		}
	}
}
