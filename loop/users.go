package loop

import (
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"xtomp/conf"
	"xtomp/internal/auth"
	"xtomp/limits"
	"xtomp/loop/internal/dispatch"
)

// Kick closes a user's connections with the ERROR "blocked", and returns how
// many there were. It refuses the name for so long from now, in place of any
// earlier kick, so a length of 0 lets the user come back at once.
func (b *Broker) Kick(user string, length time.Duration) (closed int, err error) {
	switch {
	case user == "":
		return 0, errors.New("the user's name is empty")
	case len(user) > 2*limits.NameCeiling:
		return 0, fmt.Errorf("the user's name is over %d bytes", 2*limits.NameCeiling)
	}
	if err := b.hold(); err != nil {
		return 0, err
	}
	defer b.running.RUnlock()
	// The name is refused first, so that no login slips in behind the loops' visits.
	if err := b.group.Refuse(user, length); err != nil {
		return 0, err
	}
	for _, n := range surveyLoops(b, func(d *dispatch.Dispatcher, done func(int)) { d.Kick(user, done) }) {
		closed += n
	}
	return closed, nil
}

func newVerifier(log zerolog.Logger) *auth.Verifier {
	return auth.NewVerifier(slowWorkers(), func(err error) {
		log.Warn().Err(err).Msg("jwks_url could not be fetched, so the keys stay as they were")
	})
}

// prepareKeys reads the keys of the jwt block, and returns the function that puts them into force.
func (b *Broker) prepareKeys(cfg *conf.Config) (use func(), err error) {
	var block auth.JWT
	if j := cfg.JWT; j != nil {
		block = auth.JWT{
			Secret: j.Secret, KeyFile: j.Key, KeySetURL: j.JWKSURL, Issuer: j.Issuer, Audience: j.Audience,
			UserClaim: j.UserClaim, ReadClaim: j.ReadClaim, WriteClaim: j.WriteClaim,
		}
	}
	return b.tokens.Prepare(block)
}
