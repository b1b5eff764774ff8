package route

import (
	"encoding/json"

	"xtomp/internal/auth"
)

// savedViewer is a [Viewer] in the state file, where it says who made a durable subscription.
type savedViewer struct {
	Identity *auth.Identity `json:"identity,omitempty"`
	Web      bool           `json:"web,omitempty"`
}

// Encode returns what [DecodeViewer] takes.
func (v Viewer) Encode() []byte {
	saved := savedViewer{Web: v.web}
	if v.known {
		saved.Identity = &v.identity
	}
	data, _ := json.Marshal(saved) // it has nothing that JSON cannot hold
	return data
}

// DecodeViewer returns a viewer with the rights of the one that was encoded.
func DecodeViewer(data []byte) (Viewer, error) {
	var saved savedViewer
	err := json.Unmarshal(data, &saved)
	return Client(saved).Viewer(), err
}
