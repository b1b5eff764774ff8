package cli

import "errors"

func serve(*configSource) error { return errors.New("this build cannot serve yet") }
