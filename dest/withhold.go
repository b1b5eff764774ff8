package dest

// Withhold takes back a message that a consumer was given and will never see,
// whatever its ack mode. That counts as a NACK, so a message that is withheld
// again and again backs off. [Table.Written] must still be told of it.
func (t *Table) Withhold(c *Consumer, id uint64) {
	n := c.held.front
	for n != nil && n.value.ID != id {
		n = n.next
	}
	if n != nil {
		t.takeBack([]*queued{n}, true)
		t.backOff(n)
		t.offer(c)
	}
}
