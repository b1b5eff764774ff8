//go:build interop

package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The package's scripts run in the order that dpkg uses, on a folder that stands for a system's root.
func TestDebianServiceIsEnabledUnlessTheOperatorDisabledIt(t *testing.T) {
	// The steps are shell commands, in which a script's name runs that script.
	const (
		unpack    = `cp "$DEPLOY/xtomp.service" "$UNIT"; `
		install   = `preinst install; ` + unpack + `postinst configure ""; `
		remove    = `prerm remove; rm "$UNIT"; postrm remove; `
		reinstall = `preinst install 1; ` + unpack + `postinst configure 1; `
		upgrade   = `preinst upgrade 1; ` + unpack + `postinst configure 1; `
		disable   = `rm "$LINK"; `
		// The first release enabled the service with systemctl.
		installFirst = unpack + `ln -s /lib/systemd/system/xtomp.service "$LINK"; `
	)

	const prelude = `set -e
UNIT=$DPKG_ROOT/lib/systemd/system/xtomp.service
LINK=$DPKG_ROOT/etc/systemd/system/multi-user.target.wants/xtomp.service
PATH=$DPKG_ROOT/stubs:$PATH
mkdir -p "${UNIT%/*}" "${LINK%/*}" "$DPKG_ROOT/stubs"
for stub in getent dpkg-statoverride systemctl deb-systemd-invoke; do ln -s /bin/true "$DPKG_ROOT/stubs/$stub"; done
for script in preinst postinst prerm postrm; do eval "$script() { sh \"\$DEPLOY/deb/$script\" \"\$@\"; }"; done
`

	if _, err := exec.LookPath("deb-systemd-helper"); err != nil {
		t.Skip(err)
	}
	deploy, err := filepath.Abs("../../deploy")
	if err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct{ steps, want string }{
		"reinstalled":                       {install + remove + reinstall, "enabled"},
		"disabled and reinstalled":          {install + disable + remove + reinstall, "disabled"},
		"purged":                            {install + remove + "postrm purge; ", "disabled"},
		"first release upgraded":            {installFirst + upgrade, "enabled"},
		"first release disabled, upgraded":  {installFirst + disable + upgrade, "disabled"},
		"first release removed, then again": {installFirst + disable + `rm "$UNIT"; ` + reinstall, "enabled"},
	} {
		sh := exec.Command("sh", "-c", prelude+tc.steps+`if [ -L "$LINK" ]; then echo enabled; else echo disabled; fi`)
		sh.Env = append(os.Environ(), "DPKG_ROOT="+t.TempDir(), "DPKG_MAINTSCRIPT_PACKAGE=xtomp", "DEPLOY="+deploy)
		if out, err := sh.CombinedOutput(); err != nil || !strings.HasSuffix(string(out), tc.want+"\n") {
			t.Errorf("%s: got %q (%v), want %s", name, out, err, tc.want)
		}
	}
}
