package gateway

import "bytes"

// Words splits text, such as a command's name and subcommand, into arguments.
func Words(text string) [][]byte { return bytes.Fields([]byte(text)) }
