// Package memory charges what the broker keeps to whoever makes it keep it.
// Every byte of max_memory is on the [Account] of one holder, such as a
// connection, a destination or a batch in the mail. So the broker can tell who
// holds the most, and a holder that ends cannot leave anything charged.
package memory

import "xtomp/limits"

// An Account is one holder's part of a budget, for one use. One goroutine at a
// time may use it, and it must not be copied once it holds anything.
type Account struct {
	budget *limits.Budget
	use    limits.Use
	held   int
}

// Open returns an empty account.
func Open(budget *limits.Budget, use limits.Use) Account { return Account{budget: budget, use: use} }

// Held returns the bytes on the account.
func (a *Account) Held() int { return a.held }

// Add charges bytes whether or not they fit. A negative count gives them back.
func (a *Account) Add(bytes int) {
	if bytes != 0 {
		a.held += bytes
		a.budget.Add(a.use, bytes)
	}
}

// Set makes the account hold exactly so much.
func (a *Account) Set(bytes int) { a.Add(bytes - a.held) }

// Close gives back all that the account holds. It may be used again.
func (a *Account) Close() { a.Set(0) }

// Store charges bytes to an account of [limits.Stored] if they fit, and reports
// whether they did.
func (a *Account) Store(bytes int) bool {
	if !a.budget.Store(bytes) {
		return false
	}
	a.held += bytes
	return true
}

// StoreFor is [Account.Store] under the rule of [limits.Budget.StoreFor].
func (a *Account) StoreFor(held, bytes int) bool {
	if !a.budget.StoreFor(held, bytes) {
		return false
	}
	a.held += bytes
	return true
}

// Move passes bytes to another account of the same budget and use. The budget
// does not change, so nobody else can claim the room in between.
func (a *Account) Move(to *Account, bytes int) {
	a.held -= bytes
	to.held += bytes
}
