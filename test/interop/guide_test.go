//go:build interop

package interop

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// guideFile matches a block of code whose first line is a comment with its file's name.
var guideFile = regexp.MustCompile("(?s)```\\w+\n((?://|#) (\\S+\\.\\w+)\n.*?)```")

// guideExamples returns a folder with those files of the guide to testing whose names end so.
func guideExamples(t *testing.T, suffix string) (folder string) {
	onlyOnXtomp(t)
	t.Parallel()
	guide, err := os.ReadFile("../../docs/guide-testing.md")
	must(t, err)
	folder = t.TempDir()
	for _, block := range guideFile.FindAllSubmatch(guide, -1) {
		if name := string(block[2]); strings.HasSuffix(name, suffix) {
			must(t, os.WriteFile(filepath.Join(folder, name), block[1], 0o600))
		}
	}
	return folder
}

// runExample runs a command, whose output must have this text.
func runExample(t *testing.T, folder string, env []string, want string, command ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Env = folder, append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
		t.Fatalf("%q (error: %v) did not print %q:\n%s", command, err, want, out)
	}
}

// startFaulty returns the variables that point an example at a broker with faults on.
func startFaulty(t *testing.T) (env []string) {
	b := startBroker(t, "admin_listen 127.0.0.1:0; faults on; record 1000;")
	_, port, _ := net.SplitHostPort(b.address)
	return []string{"STOMP_PORT=" + port, "ADMIN_URL=" + b.awaitLog(t, "serving the console").URL, "no_proxy=127.0.0.1"}
}

func TestGuideToTestingInGo(t *testing.T) {
	folder := guideExamples(t, ".go")
	root, err := filepath.Abs("../..")
	must(t, err)
	// With the checkout's sums, no step needs more than the modules that are here already.
	sums, err := os.ReadFile(filepath.Join(root, "go.sum"))
	must(t, err)
	must(t, os.WriteFile(filepath.Join(folder, "go.sum"), sums, 0o600))
	runExample(t, folder, nil, "", "go", "mod", "init", "orders")
	runExample(t, folder, nil, "", "go", "mod", "edit", "-require=xtomp@v0.0.0", "-replace=xtomp="+root)
	runExample(t, folder, nil, "--- PASS: TestPublishers/careful", "go", "test", "-mod=mod", "-v")
}

func TestGuideToTestingInPython(t *testing.T) {
	folder := guideExamples(t, ".py")
	runExample(t, folder, startFaulty(t), "Ran 1 test", python, "-m", "unittest", "test_worker")
}

func TestGuideToTestingInJavaScript(t *testing.T) {
	folder := guideExamples(t, ".mjs")
	modules, err := filepath.Abs("node_modules")
	must(t, err)
	must(t, os.Symlink(modules, filepath.Join(folder, "node_modules")))
	runExample(t, folder, startFaulty(t), "pass 1", "node", "--test", "feed.test.mjs")
}
