package cli

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"testing"
)

func TestMemoryLimitYieldsToGOMEMLIMIT(t *testing.T) {
	before := debug.SetMemoryLimit(-1)
	defer debug.SetMemoryLimit(before)
	for _, tc := range []struct {
		variable string
		want     int64
	}{{"off", before}, {"", 160 << 20}} {
		t.Setenv("GOMEMLIMIT", tc.variable)
		setMemoryLimit(64 << 20)
		if got := debug.SetMemoryLimit(-1); got != tc.want {
			t.Errorf("GOMEMLIMIT=%s: the limit is %d, want %d", tc.variable, got, tc.want)
		}
	}
}

func TestSuccessorKeepsItsPIDFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "pid")
	if err := os.WriteFile(file, []byte("0\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	removePID(file)
	if _, err := os.Stat(file); err != nil {
		t.Error(err)
	}
}
