package peer

import (
	"cmp"
	"context"
	_ "embed" // for the relay's script
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"

	"xtomp/bench/internal/wire"
)

var (
	findNATS  = install("nats-server", "`make compare` builds it, or run `go install github.com/nats-io/nats-server/v2@latest`")
	findRedis = install("redis-server", "on Debian or Ubuntu, run `sudo apt install redis-server`")
	findBun   = install("bun", "`make compare` installs it, or run `npm install --global bun`")
)

//go:embed relay.js
var relayScript string

func startUWS(ctx context.Context, p *Peer, bun string, _ Options) error {
	ports, portErr := freePorts(1)
	script, scriptErr := p.write("relay.js", relayScript)
	if err := errors.Join(portErr, scriptErr); err != nil {
		return err
	}
	cmd := exec.Command(bun, script, strconv.Itoa(ports[0]))
	if p.Address.Secure() {
		certificate, err := p.certify()
		if err != nil {
			return err
		}
		cmd.Args = append(cmd.Args, certificate)
	}
	p.Protocol = wire.Relay{}
	return p.launchOn(ctx, ports[0], cmd, `^(Bun \S+)`)
}

// Redis's own advice is to leave I/O threads off below four cores.
const redisConfig = `bind 127.0.0.1
port %d
save ""
maxclients 100000
tcp-backlog 4096
client-output-buffer-limit pubsub 0 0 0
io-threads %d
`

func startRedis(ctx context.Context, p *Peer, program string, _ Options) error {
	ports, err := freePorts(1)
	if err != nil {
		return err
	}
	config, err := p.write("redis.conf", fmt.Sprintf(redisConfig, ports[0], max(1, runtime.NumCPU()/2)))
	if err != nil {
		return err
	}
	p.Protocol = wire.Redis{}
	return p.launchOn(ctx, ports[0], exec.Command(program, config), `Redis version=([\d.]+)`)
}

func startNATS(ctx context.Context, p *Peer, program string, _ Options) error {
	ports, err := freePorts(1)
	if err != nil {
		return err
	}
	p.Protocol = wire.NATS{}
	return p.launchOn(ctx, ports[0], exec.Command(program, "--addr", "127.0.0.1", "--port", strconv.Itoa(ports[0])), `Version: +(\S+)`)
}

// launchOn starts a broker that will listen on port and print its release as the pattern's group.
func (p *Peer) launchOn(ctx context.Context, port int, cmd *exec.Cmd, release string) error {
	pattern := regexp.MustCompile(release)
	watch := func(line string) {
		if m := pattern.FindStringSubmatch(line); m != nil {
			p.version.CompareAndSwap(nil, m[1])
		}
	}
	cmd.Dir, p.Address.Host = p.dir, loopback(port)
	return p.launch(ctx, cmd, watch, func() bool { return accepts(p.Address.Host) })
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func findRabbitMQ() (string, error) {
	// The script on Debian's PATH would switch to the system's user and data.
	program, err := exec.LookPath("/usr/lib/rabbitmq/bin/rabbitmq-server")
	if _, epmdErr := exec.LookPath("epmd"); err != nil || epmdErr != nil {
		return "", errors.New("RabbitMQ is not installed: on Debian or Ubuntu, run `sudo apt install rabbitmq-server`")
	}
	return program, nil
}

const rabbitConfig = `listeners.tcp = none
stomp.listeners.tcp.1 = %s
stomp.tcp_listen_options.backlog = 4096
stomp.tcp_listen_options.nodelay = true
log.console = false
log.file.level = warning
`

func startRabbitMQ(ctx context.Context, p *Peer, program string, _ Options) error {
	ports, err := freePorts(3)
	if err != nil {
		return err
	}
	stomp, distribution, mapper := ports[0], strconv.Itoa(ports[1]), strconv.Itoa(ports[2])
	config, configErr := p.write("rabbitmq.conf", fmt.Sprintf(rabbitConfig, loopback(stomp)))
	plugins, pluginsErr := p.write("enabled_plugins", "[rabbitmq_stomp].\n")
	if err := errors.Join(configErr, pluginsErr); err != nil {
		return err
	}
	// Left to itself, Erlang would start its port mapper as a daemon and leave it behind.
	epmd := exec.Command("epmd", "-address", "127.0.0.1", "-port", mapper)
	if err := p.launch(ctx, epmd, nil, func() bool { return accepts(loopback(ports[2])) }); err != nil {
		return fmt.Errorf("epmd: %w", err)
	}

	cmd := exec.Command(program)
	cmd.Env = append(os.Environ(),
		"HOME="+p.dir,
		"ERL_EPMD_ADDRESS=127.0.0.1",
		"ERL_EPMD_PORT="+mapper,
		"RABBITMQ_NODENAME=bench@localhost",
		"RABBITMQ_DIST_PORT="+distribution,
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
		"RABBITMQ_CONF_ENV_FILE="+filepath.Join(p.dir, "none"),
		"RABBITMQ_ADVANCED_CONFIG_FILE="+filepath.Join(p.dir, "none.config"),
		"RABBITMQ_CONFIG_FILE="+config,
		"RABBITMQ_ENABLED_PLUGINS_FILE="+plugins,
		"RABBITMQ_MNESIA_BASE="+filepath.Join(p.dir, "data"),
		"RABBITMQ_LOG_BASE="+filepath.Join(p.dir, "log"),
		// This makes the script become the server, where it would have forked it.
		"RUNNING_UNDER_SYSTEMD=true",
	)
	p.Guest = &wire.Greeting{Host: "/", Login: "guest", Passcode: "guest"}
	return p.launchOn(ctx, stomp, cmd, `RabbitMQ (\d\S+)`)
}

func activeMQHome() string { return cmp.Or(os.Getenv("ACTIVEMQ_HOME"), "/usr/share/activemq") }

func findActiveMQ() (string, error) {
	java, err := exec.LookPath("java")
	if _, jarErr := os.Stat(filepath.Join(activeMQHome(), "bin", "activemq.jar")); err != nil || jarErr != nil {
		return "", errors.New("ActiveMQ is not installed: on Debian or Ubuntu, run `sudo apt install activemq`, or set ACTIVEMQ_HOME")
	}
	return java, nil
}

const activeMQConfig = `<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:schemaLocation="http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans-2.0.xsd
                           http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="bench" persistent="false" useJmx="false" advisorySupport="false">
    <destinationPolicy>
      <policyMap>
        <policyEntries>
          <policyEntry queue=">" optimizedDispatch="true"/>
        </policyEntries>
      </policyMap>
    </destinationPolicy>
    <transportConnectors>
      <transportConnector name="stomp" uri="%s://%s"/>
    </transportConnectors>
  </broker>
</beans>
`

func startActiveMQ(ctx context.Context, p *Peer, java string, o Options) error {
	ports, err := freePorts(1)
	if err != nil {
		return err
	}
	config, configErr := p.write("activemq.xml", fmt.Sprintf(activeMQConfig, o.Variant, loopback(ports[0])))
	if configErr != nil {
		return configErr
	}
	home := activeMQHome()
	args := []string{
		"-Xms2g", "-Xmx2g", "-XX:-UsePerfData",
		"-Dactivemq.home=" + home, "-Dactivemq.base=" + p.dir, "-Dactivemq.conf=" + p.dir, "-Dactivemq.data=" + p.dir,
		"-jar", filepath.Join(home, "bin", "activemq.jar"),
	}
	// With no logging set up, it tells its release only when asked.
	const release = `ActiveMQ (\d\S+)`
	about, _ := exec.CommandContext(ctx, java, append(args, "--version")...).Output()
	if m := regexp.MustCompile(release).FindSubmatch(about); m != nil {
		p.version.Store(string(m[1]))
	}
	return p.launchOn(ctx, ports[0], exec.Command(java, append(args, "start", "xbean:file:"+config)...), release)
}
