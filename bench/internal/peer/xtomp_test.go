package peer

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The test's own binary stands for a program that imports bench.
func TestAnotherProgramNeverStartsItself(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	for _, name := range []string{Xtomp, Bare} {
		kind, _ := Lookup(name)
		if err := kind.Missing(); err == nil || !strings.Contains(err.Error(), "not on PATH") {
			t.Errorf("with no xtomp to start, %s reports %v", name, err)
		}
	}

	want := filepath.Join(dir, "xtomp")
	if err := os.WriteFile(want, nil, 0o700); err != nil {
		t.Fatal(err)
	}
	if got, err := findXtomp(); got != want {
		t.Errorf("found %q (error: %v), want %q", got, err, want)
	}
}
