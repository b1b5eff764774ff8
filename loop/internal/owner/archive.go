package owner

import (
	"fmt"
	"time"

	"xtomp/dest"
	"xtomp/loop/internal/route"
)

// Owners are saved after their loops have stopped, and restored before they start,
// so one goroutine may use every table.

func archive(stopped time.Duration) dest.Archive {
	return dest.Archive{
		Keep:         func(name string) bool { return !route.IsReply([]byte(name)) },
		EncodeViewer: func(viewer any) []byte { return viewer.(route.Viewer).Encode() },
		DecodeViewer: func(data []byte) (any, error) { return route.DecodeViewer(data) },
		Stopped:      stopped,
	}
}

// Save writes what the owners have stored, a record at a time.
func Save(owners []*Owner, write func(record []byte) error) error {
	for _, o := range owners {
		if err := o.Table.Save(archive(0), write); err != nil {
			return err
		}
	}
	return nil
}

// Restore gives each record that [Save] wrote to its owner among a broker's local ones,
// of which there may be another number now. The broker was stopped for so long.
func Restore(owners []*Owner, stopped time.Duration, each func(func(record []byte) error) error) error {
	a, layout := archive(stopped), owners[0].Layout
	err := each(func(record []byte) error {
		homes := owners
		if name, queue := dest.RecordHome(record); name != "" {
			homes = owners[layout.LocalOwner([]byte(name), queue):][:1]
		}
		for _, o := range homes {
			if err := o.Table.Restore(a, record); err != nil {
				return err
			}
		}
		return nil
	})
	for i := 0; i < len(owners) && err == nil; i++ {
		err = owners[i].checkReachable()
	}
	return err
}

// checkReachable refuses a restored destination that the settings would never
// lead a client to. Its table cannot tell, since it knows nothing of the others.
func (o *Owner) checkReachable() error {
	for s := range o.Table.All() {
		switch home, named := o.OwnerOf(o.Settings, s.Name); {
		case s.Feeds != "" && !o.Settings.Compat:
			return fmt.Errorf("%q is a subscription queue, which needs compat on", s.Name)
		case s.Feeds == "" && s.Depth+s.Scheduled+s.Values+s.History == 0:
		case !named || home != o.Port.Index:
			return fmt.Errorf("%q has no place, since dialect or its shared directive has changed", s.Name)
		}
	}
	return nil
}
