package cli

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"xtomp/conf"
	"xtomp/internal/admin"
	"xtomp/internal/cluster"
	"xtomp/internal/logging"
	"xtomp/loop"
)

// A server is a running broker and the process around it.
type server struct {
	source *configSource
	// initial is the configuration at start, which still rules what a reload cannot change.
	initial *conf.Config
	log     *logging.Log
	broker  *loop.Broker
	admin   *admin.Server // nil if there is no admin listener
}

// serve runs a broker until it is told to stop.
func serve(source *configSource) error {
	// Signals are caught before anything can show that the broker is up. A
	// burst of reloads cannot crowd out a stop, which has a channel of its own.
	reloads, stops := make(chan os.Signal, 1), make(chan os.Signal, 2)
	signal.Notify(reloads, syscall.SIGHUP)
	signal.Notify(stops, syscall.SIGTERM, syscall.SIGINT)
	signal.Ignore(syscall.SIGPIPE) // losing the log's reader must not lose the queues

	cfg, warnings, err := source.load()
	if err != nil {
		return err
	}
	s := &server{source: source, initial: cfg}
	if s.log, err = logging.Open(cfg.ErrorLog); err != nil {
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
	if s.admin != nil {
		defer s.admin.Close() // after the drain, during which it reports ill health
	}
	// Only now: a second broker that fails to listen must leave the first one's file alone.
	if err := writePID(cfg.PID); err != nil {
		s.broker.Stop()
		return err
	}
	defer removePID(cfg.PID)
	defer tuneRuntime(cfg.Loops)()

	for {
		select {
		case <-reloads:
			s.reload()
		case sig := <-stops:
			s.log.Info().Stringer("signal", sig).Msg("draining; a second signal exits at once")
			return s.drain(stops, 200*time.Millisecond)
		}
	}
}

// start binds the admin listener first, so that no client is served by a
// broker that is about to fail for want of it.
func (s *server) start(cfg *conf.Config) (err error) {
	var l net.Listener
	var skipped error
	if cfg.AdminListen != "" {
		if l, skipped = net.Listen("tcp", cfg.AdminListen); skipped != nil && s.askedForAdmin() {
			return fmt.Errorf("admin_listen: %w", skipped)
		}
	}
	var member cluster.Member
	s.broker, err = loop.Start(cfg, loop.WithLogger(s.log.Logger), member.Join())
	switch {
	case err != nil && l != nil:
		_ = l.Close()
	case err != nil:
	case l != nil:
		s.admin = admin.Serve(l, s.broker, member.Link, cfg, s.log.Logger)
		s.log.Info().Str("url", "http://"+s.admin.Addr().String()+"/").Msg("serving the console")
	case skipped != nil:
		s.log.Warn().Err(skipped).Msg("going on without the console; choose its address with --admin-listen")
	}
	return err
}

// namePickedPorts logs what port 0 became, if the log's level has hidden that.
func (s *server) namePickedPorts(cfg *conf.Config) {
	for i, address := range s.broker.Addrs() {
		if !s.log.Info().Enabled() && strings.HasSuffix(cfg.Listen[i].Address, ":0") {
			s.log.Log().Str("level", "info").Stringer("address", address).Msg("listening")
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
	logging.SetLevel(cfg.LogLevel)
	setMemoryLimit(cfg.MaxMemory)
	for _, warning := range warnings {
		s.log.Notify(warning)
	}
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
	if blank := s.source.file + " has no directives"; slices.Contains(warnings, blank) {
		return errors.New(blank)
	}
	if err := s.broker.Reload(cfg); err != nil {
		return err
	}
	if s.admin != nil {
		s.admin.Reload(cfg)
	}
	if old := s.initial; cfg.ErrorLog != old.ErrorLog || cfg.PID != old.PID || cfg.WorkerRlimitNofile != old.WorkerRlimitNofile {
		warnings = append(warnings, "a change to error_log's target, pid or worker_rlimit_nofile waits for a restart")
	}
	s.adopt(cfg, warnings)
	return nil
}

// drain stops the broker, and waits for that unless another signal comes. One
// that comes within echo is the same again: timeout(1) signals both the process
// and its group.
func (s *server) drain(stops <-chan os.Signal, echo time.Duration) error {
	stopped := make(chan struct{})
	go func() {
		s.broker.Stop()
		close(stopped)
	}()
	for first := time.Now(); ; {
		select {
		case <-stopped:
			return nil
		case <-stops:
			if time.Since(first) > echo {
				return errors.New("stopped by a second signal, without draining")
			}
		}
	}
}
