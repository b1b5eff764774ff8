//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"xtomp/internal/stomptest"
)

// An issuer is drivers/issuer.js, and the last that it has said.
type issuer struct {
	URL, Token, PEM string
	rotate          func(algorithm string)
}

func startIssuer(t *testing.T) *issuer {
	onlyOnXtomp(t)
	t.Parallel()
	i, driver := new(issuer), program("node", "drivers/issuer.js")(t)
	answers := json.NewDecoder(driver)
	must(t, answers.Decode(i))
	i.rotate = func(algorithm string) {
		_, err := fmt.Fprintln(driver, algorithm)
		must(t, err)
		must(t, answers.Decode(i))
	}
	return i
}

func TestTokensByAKeyFile(t *testing.T) {
	i, file := startIssuer(t), filepath.Join(t.TempDir(), "key.pem")
	for _, algorithm := range []string{"RS256", "PS256", "ES256", "ES512", "EdDSA"} {
		i.rotate(algorithm)
		must(t, os.WriteFile(file, []byte(i.PEM), 0o600))
		b := startBroker(t, fmt.Sprintf("jwt { key %q; issuer provider; audience app; }", file))
		c := stomptest.Dial(t, b.address).Connect("passcode:"+i.Token).Subscribe("0", "/topic/ann")
		c.Write(stomptest.Subscribe("1", "/topic/bob"))
		c.Refused("blocked")
	}
}

func TestTokensThroughARotation(t *testing.T) {
	i := startIssuer(t)
	i.rotate("RS256")
	b, old := startBroker(t, fmt.Sprintf("jwt { jwks_url %s; issuer provider; audience app; }", i.URL)), i.Token
	early := stomptest.Dial(t, b.address).Connect("Authorization:Bearer "+old).Subscribe("0", "/topic/ann")

	i.rotate("ES256")
	stomptest.Dial(t, b.address).Connect("passcode:"+i.Token).Send("/topic/ann", "hello")
	early.Message("hello")
	early.Send("/xtomp/token", i.Token)

	late := stomptest.Dial(t, b.address)
	late.Write(stomptest.Encode("CONNECT", "", "passcode:"+old))
	late.Refused("auth err")
}
