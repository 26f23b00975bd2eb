//go:build linux

package main

import (
	"bytes"
	"net"
	"slices"

	"github.com/sluicedb/sluice/server/poll"
)

// constantDecision is as long as the replies in the cases that have the floor.
const constantDecision = "*5\r\n:1\r\n:1000000\r\n:999999\r\n:0\r\n:600000\r\n"

// serveRESP is the floor of a lone node: an event loop on Sluice's own poller,
// which decides nothing. It does not even parse. Each request has exactly one
// asterisk, at its start, so the loop counts those.
func serveRESP(address string) error {
	const readSize = 32 << 10
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	poller, err := poll.New()
	if err != nil {
		return err
	}
	go func() {
		input, replies := make([]byte, poll.MaxTransfers*readSize), bytes.Repeat([]byte(constantDecision), readSize)
		var reads, writes []poll.Transfer
		for {
			for round := range slices.Chunk(poller.Wait(), poll.MaxTransfers/2) {
				reads, writes = reads[:0], writes[:0]
				for i, event := range round {
					reads = append(reads, poll.Transfer{Socket: event.Socket(), Data: input[i*readSize:][:readSize]})
				}
				poller.Read(reads)
				for _, read := range reads {
					if requests := bytes.Count(read.Data[:read.Count], []byte("*")); requests > 0 {
						writes = append(writes, poll.Transfer{Socket: read.Socket, Data: replies[:requests*len(constantDecision)]})
					} else if read.Err != nil {
						read.Socket.Close()
					}
				}
				// The load is a closed loop, so a socket always has room for its replies.
				poller.Write(writes)
			}
		}
	}()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		socket, err := poll.Detach(conn)
		if err == nil {
			err = poller.Add(socket)
		}
		if err != nil {
			return err
		}
	}
}
