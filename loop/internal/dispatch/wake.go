package dispatch

import "xtomp/loop/internal/output"

// A loop that has sent mail must see that it is read. If it has much to do itself,
// it wakes the others at once, so that they work side by side. If not, it finishes
// and then runs their turns on its own thread, which is quicker than waking theirs.

// lightEffort is about what waking another thread would cost: a few reads and writes.
const lightEffort = 8 * output.CallEffort

// hasWork reports whether the loop has work that waits only for its turn.
func (d *Dispatcher) hasWork() bool {
	return d.hasMail() || d.poked.Len() > 0 || d.out.Waiting() > 0 || d.jobs.Pending()
}

// light reports whether what the loop has done since its last turn, with the writes
// that it has yet to do, is too little to be worth a second thread.
func (d *Dispatcher) light() bool {
	return d.meter.Spent()-d.turnEnded+d.out.Waiting()*output.CallEffort < lightEffort
}

func (d *Dispatcher) wakeOwed() {
	for _, loop := range d.port.Owed() {
		d.group.loops[loop].host.Wake()
	}
}

func (d *Dispatcher) wakeOwedIfBusy() {
	if !d.light() {
		d.wakeOwed()
	}
}

// visitOwed ends a turn.
func (d *Dispatcher) visitOwed() {
	d.wakeOwedIfBusy()
	for _, loop := range d.port.Owed() {
		other := d.group.loops[loop]
		visited := other.host.Visit(other.visitTurn)
		if !visited {
			other.host.Wake()
		}
	}
}
