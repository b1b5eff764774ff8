package dest

import (
	"time"

	"xtomp/dest/internal/backlog"
	"xtomp/dest/internal/message"
	"xtomp/dest/internal/queue"
	"xtomp/frame"
	"xtomp/internal/shrink"
	"xtomp/limits"
)

// A partition is the part of a destination that one filter value sees.
type partition struct {
	of          *destination
	filter      string
	subscribers int
	bindings    bindings
	queue       *queue.Queue
	held        *backlog.Held
}

// openPartition returns the partition for a filter value, creating it if need
// be. The caller must tidy it afterwards.
func (t *Table) openPartition(d *destination, filter []byte) *partition {
	if d.rule.FilterHeader == "" {
		return &d.only
	}
	p := d.partitions[string(filter)]
	if p == nil {
		if d.partitions == nil {
			d.partitions = map[string]*partition{}
		}
		p = &partition{of: d, filter: string(filter)}
		d.partitions[p.filter] = p
		d.Account.Add(partitionCost + len(filter))
	}
	return p
}

// partitionOf is openPartition for a message's own filter value.
func (t *Table) partitionOf(d *destination, m *Message) *partition {
	return t.openPartition(d, d.filterOf(m))
}

func (d *destination) filterOf(m *Message) (filter []byte) {
	if name := d.rule.FilterHeader; name != "" {
		filter, _ = m.Header(name)
	}
	return filter
}

// findPartition returns the partition for a filter value, or nil.
func (d *destination) findPartition(filter string) *partition {
	if d.rule.FilterHeader == "" {
		return &d.only
	}
	return d.partitions[filter]
}

// tidyPartition is tidy for a partition, and leaves its destination alone.
func (t *Table) tidyPartition(p *partition) {
	if p.subscribers > 0 || p.held != nil || !p.queue.Tidy() {
		return
	}
	if d := p.of; p != &d.only && d.partitions[p.filter] == p {
		d.partitions = shrink.Delete(d.partitions, p.filter, &d.peak)
		d.Account.Add(-partitionCost - len(p.filter))
	}
}

// allPartitions yields the partitions, which the caller may tidy away as it goes.
func (d *destination) allPartitions(yield func(*partition) bool) {
	if !yield(&d.only) {
		return
	}
	for _, p := range d.partitions {
		if !yield(p) {
			return
		}
	}
}

// addSubscriber counts a new subscriber and returns its partition.
func (t *Table) addSubscriber(d *destination, filter string) (*partition, *limits.Error) {
	if most := d.rule.MaxSubscribers; most > 0 && d.subscribers >= most {
		return nil, limits.DestinationFull.Errorf("%q has the %d subscribers of max_connections", d.Name, most)
	}
	p := t.openPartition(d, []byte(filter))
	d.subscribers++
	p.subscribers++
	t.restartIdle(d)
	return p, nil
}

// removeSubscriber undoes addSubscriber.
func (t *Table) removeSubscriber(p *partition) {
	d := p.of
	d.subscribers--
	p.subscribers--
	t.tidyPartition(p)
	if d.subscribers == 0 && d.declared != nil && (d.declared.AutoDelete || d.declared.doomed) {
		t.deleteQueue(d)
	}
	t.tidy(d)
}

func (p *partition) openQueue() *queue.Queue {
	if d := p.of; p.queue == nil {
		p.queue = d.table.queues.New(p, &d.Stock, &d.queues)
	}
	return p.queue
}

func (p *partition) openHeld() *backlog.Held {
	if p.held == nil {
		p.held = p.of.kept.Hold(func() { p.held = nil; p.of.table.tidyPartition(p) })
	}
	return p.held
}

// The methods below make a partition its queue's [queue.Host].

func (p *partition) Served(c *queue.Consumer) {
	effects := &p.of.table.Effects
	effects.Served = append(effects.Served, c.Owner.(*Consumer))
}

func (p *partition) Released(id uint64, returned bool, rest time.Duration) {
	effects := &p.of.table.Effects
	effects.Released = append(effects.Released, Release{id, returned, rest})
}

func (p *partition) Left() { p.of.table.removeSubscriber(p) }

func (p *partition) Tidy(used bool) {
	d := p.of
	d.table.tidyPartition(p)
	if d.ForgetIfUnused(); used {
		d.table.restartIdle(d)
	}
}

func (p *partition) EndOfBrowse() message.Message {
	return message.Message(p.of.table.numbered(Encode([]byte(p.of.Name), new(frame.Frame).Add("browser", "end"))))
}
