//go:build differential

package differential

import "fmt"

// selector returns the header for a random selector, on what activeMQSend varies.
func (a *author) selector() string { return "selector:" + a.condition(2) }

func (a *author) condition(depth int) string {
	not := a.oneOf("", "NOT ")
	switch n := a.IntN(10); {
	case n < 3 && depth > 0:
		return fmt.Sprintf("%s(%s %s %s)", not, a.condition(depth-1), a.oneOf("AND", "OR"), a.condition(depth-1))
	case n < 5:
		return fmt.Sprint(a.oneOf("n", "n", "JMSPriority"), a.oneOf(" = ", " <> ", " < ", " >= "), a.oneOf("1", "2", "2.0", "4", "-1", "1 + 1"))
	case n < 6:
		return fmt.Sprintf("n %sBETWEEN 2 AND 3", not)
	case n < 7:
		return fmt.Sprintf("%s IS %sNULL", a.oneOf("colour", "n", "JMSType"), not)
	case n < 8:
		return "colour " + not + a.oneOf("LIKE 'r_d'", "LIKE '%u%'", "IN ('blue', 'green')")
	default:
		return not + "(" + a.oneOf("colour = 'red'", "colour <> 'red'", "JMSDeliveryMode = 'PERSISTENT'", "JMSCorrelationID = 'c1'", "JMSType = 'order'") + ")"
	}
}
