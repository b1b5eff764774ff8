// Package layout_test keeps the packages' imports pointing one way.
package layout_test

import (
	"go/build"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const root = "../.."

// leaves import nothing of this module but limits and each other, and the broker's packages may import them.
const leaves = `internal/auth internal/bare internal/certs internal/fifo internal/logging
	internal/memory internal/names internal/reason internal/selector internal/shrink internal/timers internal/version internal/work internal/ws `

// mayImport lists what each part of the tree may import, beside the packages
// beneath it. A part that is not here must be a leaf. Tests are free.
var mayImport = map[string]string{
	".":      "internal/cli",
	"limits": "",
	"frame":  "limits",
	"conf":   leaves + "limits",
	"dest":   leaves + "limits frame",
	"loop":   leaves + "limits frame conf dest internal/startup internal/uplink",
	"bench":  "frame internal/client internal/ws",

	"loop/looptest": leaves + "limits frame conf loop internal/client internal/startup",

	"internal/admin":     leaves + "limits frame conf loop internal/client internal/httpd internal/uplink",
	"internal/cli":       leaves + "frame conf loop bench internal/admin internal/client internal/cluster internal/pipe internal/publish",
	"internal/client":    "limits frame internal/ws",
	"internal/cluster":   leaves + "limits frame conf loop internal/startup internal/uplink",
	"internal/httpd":     "",
	"internal/publish":   leaves + "limits frame conf loop internal/client internal/httpd internal/pipe",
	"internal/pipe":      "limits frame internal/client",
	"internal/startup":   "conf internal/uplink",
	"internal/stomptest": "conf loop", // not frame: it checks the broker with a parser of its own
	"internal/uplink":    "limits frame",
}

// confined gives the one package that may import each of these libraries.
var confined = map[string]string{
	"github.com/panjf2000/gnet": "loop/internal/reactor",
	"github.com/nats-io":        "internal/cluster",
	"github.com/spf13/viper":    "conf",
}

func within(path, dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }

// partOf returns the top-level directory of a package, or its own in internal.
// looptest stands above the broker, and so is a part by itself.
func partOf(dir string) string {
	steps := strings.Split(dir, "/")
	if steps[0] == "internal" || dir == "loop/looptest" {
		return steps[0] + "/" + steps[1]
	}
	return steps[0]
}

// imports returns what each package imports, by its directory.
func imports(t *testing.T) map[string][]string {
	all := map[string][]string{}
	err := fs.WalkDir(os.DirFS(root), ".", func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if dir == "test" || dir != "." && strings.HasPrefix(dir, ".") {
			return fs.SkipDir
		}
		if files, _ := filepath.Glob(filepath.Join(root, dir, "*.go")); len(files) == 0 {
			return nil
		}
		p, err := build.ImportDir(filepath.Join(root, dir), 0)
		all[dir] = p.Imports
		return err
	})
	if err != nil || len(all) < len(mayImport) {
		t.Fatalf("found %d packages (error: %v)", len(all), err)
	}
	return all
}

func TestImportsPointOneWay(t *testing.T) {
	for dir, paths := range imports(t) {
		part := partOf(dir)
		allowed, listed := mayImport[part]
		if slices.Contains(strings.Fields(leaves), part) {
			allowed = leaves + "limits"
		} else if !listed {
			t.Errorf("%s has no rule", part)
		}
		for _, path := range paths {
			if own, ours := strings.CutPrefix(path, "xtomp/"); ours && !within(own, part) && !slices.Contains(strings.Fields(allowed), own) {
				t.Errorf("%s may not import %s", dir, own)
			}
			for library, home := range confined {
				if within(path, library) && dir != home {
					t.Errorf("%s imports %s, which is for %s alone", dir, path, home)
				}
			}
		}
	}
}

// core lists which of the packages in loop/internal each of them may import.
// So an owner cannot see a connection, nor an output a session.
var core = map[string]string{
	"route":       "",
	"mail":        "route",
	"dialect":     "route",
	"owner":       "route mail dialect",
	"shared":      "route mail owner",
	"output":      "",
	"pace":        "route mail",
	"rate":        "",
	"roster":      "",
	"fanout":      "pace route mail output",
	"intent":      "route mail dialect output fanout",
	"web":         "route output fanout",
	"transaction": "route mail",
	"survey":      "",
	"dispatch":    "fanout intent web transaction survey pace rate roster route mail dialect owner shared output users realip statefile",
	"faults":      "output fanout dispatch",
	"reactor":     "",
	"users":       "",
	"realip":      "",
	"statefile":   "",
	"simulation":  "",
}

func TestTheCoreHasWalls(t *testing.T) {
	for dir, paths := range imports(t) {
		name, inCore := strings.CutPrefix(dir, "loop/internal/")
		if !inCore {
			continue
		}
		allowed, listed := core[name]
		if !listed {
			t.Errorf("%s has no rule", dir)
		}
		for _, path := range paths {
			if other, ok := strings.CutPrefix(path, "xtomp/loop/internal/"); ok && !slices.Contains(strings.Fields(allowed), other) {
				t.Errorf("%s may not import %s", name, other)
			}
		}
	}
}

func TestDestHasNoSocketsFilesOrLocks(t *testing.T) {
	for _, path := range imports(t)["dest"] {
		if within(path, "net") || within(path, "os") || path == "syscall" || path == "sync" {
			t.Errorf("dest imports %s", path)
		}
	}
}
