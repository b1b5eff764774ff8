//go:build interop

package interop

import (
	"fmt"
	"os/exec"
	"strconv"
	"testing"
)

// PHP's extension drops the frames that reach it in one read, unless a line feed follows each.
func TestPHPTakesABacklog(t *testing.T) {
	inEachMode(t, func(t *testing.T, start func(*testing.T) *broker) {
		b := start(t)
		if !b.compat() {
			t.Skip("it needs compat")
		}
		const jobs = 10
		queue, want := fresh("/queue/"), ""
		for i := range jobs {
			want += fmt.Sprintln("job", i)
		}
		got, err := exec.CommandContext(t.Context(), "php", "drivers/backlog.php", b.address, queue, strconv.Itoa(jobs)).CombinedOutput()
		if err != nil || string(got) != want {
			t.Fatalf("PHP printed %q (error: %v)", got, err)
		}
		c := goClientLibrary.connect(t, b, 0)
		c.subscribe(queue, "auto")
		c.expectNoMore(queue)
	})
}
