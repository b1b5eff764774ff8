package dispatch_test

import (
	"bytes"
	"slices"
	"testing"

	"xtomp/internal/stomptest"
	"xtomp/loop/internal/statefile"
)

const everyKind = `compat on;
	destination { name /queue/*; min_delivery 1; dedup_window 1h; priority on; dead_letter /queue/dead; }
	destination { name /topic/*; history 3; last_value_header key; }
	destination { name /held; min_delivery 2; }`

func restore(t *testing.T, r *rig, h statefile.Header, records statefile.Records) error {
	var file bytes.Buffer
	stomptest.Must(t, statefile.Encode(&file, h, records))
	reader, err := statefile.NewReader(&file, int64(file.Len()))
	stomptest.Must(t, err)
	return r.group.Restore(reader)
}

// The checksums keep a damaged record from the tables, so this writes whole
// files, in which the fuzzer has replaced one record of a good one. If such a file
// loads, the broker must be able to serve it, save it and load it again.
func FuzzRestore(f *testing.F) {
	seed := newRigWith(f, everyKind)
	seed.client(stomptest.Subscribe("0", "/topic/*", "durable:true", "auto-delete:false", "ack:client", "selector:key = 'a'") +
		stomptest.Send("/topic/a", "1", "key:a") + stomptest.Send("/topic/a", "2", "key:b") + stomptest.Send("/held", "3") +
		stomptest.Send("/queue/a", "4", "dedup-id:1", "expiration:1000", "priority:9", "JMSXGroupID:g") +
		stomptest.Send("/queue/a", "5", "AMQ_SCHEDULED_DELAY:1000", "AMQ_SCHEDULED_PERIOD:1000", "AMQ_SCHEDULED_REPEAT:2"))
	header, save := seed.group.Save()
	var good [][]byte
	stomptest.Must(f, save(func(record []byte) error {
		f.Add(uint8(len(good)), bytes.Clone(record))
		good = append(good, bytes.Clone(record))
		return nil
	}))

	f.Fuzz(func(t *testing.T, place uint8, record []byte) {
		if len(record) == 0 {
			return
		}
		records := slices.Clone(good)
		records[int(place)%len(records)] = record
		r := newRigWith(t, everyKind)
		err := restore(t, r, header, func(write func([]byte) error) error {
			for _, record := range records {
				stomptest.Must(t, write(record))
			}
			return nil
		})
		if err != nil {
			if bytes.Equal(record, good[int(place)%len(good)]) {
				t.Fatal(err)
			}
			return
		}
		r.loop.Owner().Table.Stop()
		r.group.Settle()
		again := newRigWith(t, everyKind)
		h, saved := r.group.Save()
		stomptest.Must(t, restore(t, again, h, saved))
		again.client(stomptest.Subscribe("0", "/queue/a", "ack:client") + stomptest.Subscribe("1", "/topic/a", "last:3") +
			stomptest.Subscribe("2", "/held") + stomptest.Send("/topic/a", "6", "key:a"))
	})
}
