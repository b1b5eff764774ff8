//go:build soak

package soak

import (
	"context"
	"fmt"
	"time"
)

var unreadReceipts = []abuse{
	{name: "unread receipts, paused without loss", clients: 4, rest: 8 * time.Second, want: completed, play: ignoreReceipts},
}

// ignoreReceipts asks for receipts, and reads none until the broker stops reading too.
func ignoreReceipts(ctx context.Context, r *round) error {
	p, err := connect(ctx, r.transport(r.client))
	if err != nil {
		return err
	}
	id := func(n int) string { return fmt.Sprintf("%0*d", 250>>(r.client%2), n) }
	return p.outrun(
		func(n int) string { return "SEND\ndestination:/topic/hoard\nto:nobody\nreceipt:" + id(n) + "\n\n\x00" },
		func(n int) error { return p.expectReceipt(id(n)) })
}
