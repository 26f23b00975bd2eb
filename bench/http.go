//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/sluicedb/sluice/bench/load"
)

func httpCases() []gatewayCase {
	constant := floor{name: "Constant body"}
	newCase := func(name string, callers int, request httpRequest, policies func() string, floors ...floor) gatewayCase {
		return gatewayCase{
			name: "gateway/http/" + name, port: "http", callers: callers, floors: append([]floor{constant}, floors...), policies: policies, connect: request.connect,
		}
	}
	const rule = "1/10m,burst=1000000"
	usual := func(key uint32) string { return takeRequest(load.KeyName(key), rule) }
	padding := strings.Repeat("k", 500-len(load.Key))
	return []gatewayCase{
		newCase("take", connections, usual, nil, floor{"Constant body and rate-limit headers", []string{"--floor-headers"}}),
		newCase("1-connection", 1, usual, nil),
		newCase("5000-connections", 5000, usual, nil),
		newCase("500-byte-keys", connections, func(key uint32) string { return takeRequest(padding+load.KeyName(key), rule) }, nil),
		newCase("rule-per-key", connections, func(key uint32) string {
			return takeRequest(load.KeyName(key), fmt.Sprintf("1/%dms,burst=1000000", 600_001+key))
		}, nil),
		newCase("forward-auth", connections, forwardAuthRequest("policy=api&key_header=X-Api-Key"), largePolicyFile),
		newCase("key-and-address", connections, forwardAuthRequest(shippedQuery), smallPolicyFile),
		newCase("usage", connections, subjectRequest("usage", `{"key":"%s","policy":"api"}`), smallPolicyFile),
		newCase("reserve", connections, subjectRequest("reserve", `{"subjects":[{"key":"%s","policy":"api"}],"costs":{"tokens":100},"ttl_ms":1000}`), smallPolicyFile),
		newCase("assign", connections, subjectRequest("assign", `{"key":"%s","policy":"api","plan":"pro"}`), smallPolicyFile),
		newCase("grant", connections, subjectRequest("grant", `{"key":"%s","policy":"api","name":"tokens","amount":100}`), smallPolicyFile),
	}
}

// An httpRequest returns the text of the request for a key.
type httpRequest func(key uint32) string

func postRequest(endpoint, body string) string {
	return fmt.Sprintf("POST /v1/%s HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", endpoint, len(body), body)
}

func takeRequest(key, rule string) string {
	return postRequest("take", `{"key":"`+key+`","rule":"`+rule+`"}`)
}

// subjectRequest puts each key in place of the %s in a body.
func subjectRequest(endpoint, body string) httpRequest {
	return func(key uint32) string { return postRequest(endpoint, fmt.Sprintf(body, load.KeyName(key))) }
}

// shippedQuery is that of the proxies' files in deploy, with a timeout that a pause does not reach.
const shippedQuery = "policy=api&key_header=X-Api-Key&address_policy=api&timeout=20s&hold=false"

// forwardAuthRequest gives a third of the keys a subject with an override in largePolicyFile, a third
// one that matches a pattern, and a third one with neither.
func forwardAuthRequest(query string) httpRequest {
	return func(key uint32) string {
		kind := [...]string{"user", "team", "guest"}[key%3]
		return fmt.Sprintf("GET /v1/forward-auth?%s HTTP/1.1\r\nHost: 127.0.0.1\r\n"+
			"Sec-Sluice-Authorization: none\r\nX-Forwarded-For: 192.0.2.1\r\nX-Api-Key: %s:%d:%d\r\n\r\n", query, kind, key%1000, key)
	}
}

func smallPolicyFile() string {
	return `policies:
  api:
    limits: {calls: 1000000000/d, tokens: {rule: 1000000000/d, unit: tokens}}
    plans: {pro: {calls: 2000000000/d}}
`
}

// largePolicyFile has 10,000 policies, of which one has 100,000 overrides and 1,000 patterns.
func largePolicyFile() string {
	file := []byte("policies:\n  api:\n    limits: [1000000/1d]\n    overrides:\n")
	for i := range 100_000 {
		file = fmt.Appendf(file, "      \"user:%d:%d\": [%d/1d]\n", i%1000, i, 1_000_000+i)
	}
	for i := range 1000 {
		file = fmt.Appendf(file, "      \"team:%d:*\": [%d/1d]\n", i, 2_000_000+i)
	}
	for i := range 10_000 - 1 {
		file = fmt.Appendf(file, "  tier-%d: {limits: [%d/s]}\n", i, 1+i)
	}
	return string(file)
}

func (request httpRequest) connect(address string, count int) (callers []requester, conns []io.Closer, _ error) {
	const timeout = 30 * time.Second
	for range count {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return nil, conns, err
		}
		keys, reader := load.RandomKeys(gatewayKeys), bufio.NewReader(conn)
		var renewed time.Time
		conns = append(conns, conn)
		callers = append(callers, func(context.Context) (err error) {
			if time.Since(renewed) > timeout/2 {
				renewed = time.Now()
				err = conn.SetDeadline(renewed.Add(timeout))
			}
			key, _ := keys()
			if _, failure := io.WriteString(conn, request(key)); err != nil || failure != nil {
				return errors.Join(err, failure)
			}
			return expectOK(reader)
		})
	}
	return callers, conns, nil
}

func expectOK(reader *bufio.Reader) error {
	response, err := http.ReadResponse(reader, nil)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the answer is %s", response.Status)
	}
	return errors.Join(err, response.Body.Close())
}
