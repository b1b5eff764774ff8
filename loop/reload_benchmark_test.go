package loop_test

import (
	"fmt"
	"testing"

	"xtomp/conf"
	"xtomp/internal/stomptest"
)

// The time for each destination should not grow with their number.
func BenchmarkReload(b *testing.B) {
	for _, n := range []int{2000, 20_000} {
		b.Run(fmt.Sprint(n, " destinations"), func(b *testing.B) {
			cfg := stomptest.Config(b, "")
			for i := range n {
				cfg.Destinations = append(cfg.Destinations, conf.NewDestination(fmt.Sprint("/named/", i)))
			}
			broker := stomptest.Serve(b, cfg)
			for b.Loop() {
				stomptest.Must(b, broker.Reload(cfg))
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/destination")
		})
	}
}
