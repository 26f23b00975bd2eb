// Llm is a small gateway that streams from a stand-in model, and meters each stream
// against its API key, the key's organisation and the model.
//
//	sluice serve --policies examples/llm/policies.yaml &
//	go run ./examples/llm &
//	curl -N -H 'Authorization: Bearer demo-ada' 127.0.0.1:8080/complete -d '{"prompt": "one two three", "max_tokens": 100}'
//	redis-cli RL.POLICY USAGE acme org
//
// A password for Sluice comes from $SLUICE_PASSWORD.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/sluicedb/sluice/client"
)

var (
	listen    = flag.String("listen", "127.0.0.1:8080", "the address to serve HTTP on")
	addresses = flag.String("sluice", "127.0.0.1:6379", "a Sluice node, or some nodes of a cluster with commas between")
	timeout   = flag.Duration("timeout", 250*time.Millisecond, "how long Sluice may be silent before deciding locally")
	tokenTime = flag.Duration("token-time", 100*time.Millisecond, "how long the model takes for a token")
)

const (
	// The prices are in microdollars for a token.
	promptPrice, outputPrice = 3, 15

	maxBodySize, maxOutputTokens = 1 << 20, 100_000
	// A ticket outlives the longest stream, so that there is time to settle it.
	longestStream, settlingTime = 10 * time.Minute, time.Minute
)

// An account is what a real gateway would find in its database. Sluice sees the ID, and never the API key.
type account struct{ id, organisation string }

var accounts = map[string]account{"demo-ada": {"key:1", "acme"}, "demo-bob": {"key:2", "acme"}}

func main() {
	flag.Parse()
	log.Fatal(serve())
}

func serve() error {
	sluice, err := client.New(client.Options{Addresses: strings.Split(*addresses, ","), Password: os.Getenv("SLUICE_PASSWORD"), Timeout: *timeout})
	if err != nil {
		return err
	}
	defer sluice.Close()
	routes := http.NewServeMux()
	routes.Handle("POST /complete", gateway{sluice})
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		return err
	}
	log.Printf("serving http://%s/", listener.Addr())
	server := http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: longestStream}
	return server.Serve(listener)
}

type gateway struct{ sluice *client.Client }

func (g gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	caller, known := accounts[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
	if !known {
		http.Error(w, "unknown API key", http.StatusUnauthorized)
		return
	}
	var request struct {
		Prompt    string `json:"prompt"`
		MaxTokens int    `json:"max_tokens"`
	}
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodySize)).Decode(&request)
	if err != nil || request.MaxTokens < 1 || request.MaxTokens > maxOutputTokens {
		http.Error(w, fmt.Sprint("send JSON with a prompt, and max_tokens from 1 to ", maxOutputTokens), http.StatusBadRequest)
		return
	}
	prompt := strings.Fields(request.Prompt)

	// The estimate is the most that the stream can cost, so no budget is ever overspent.
	reservation, err := g.sluice.Reserve(r.Context(), []client.Subject{
		{Key: caller.id, Policy: client.Policy{Name: "key"}},
		{Key: caller.organisation, Policy: client.Policy{Name: "org"}},
		{Key: "stand-in", Policy: client.Policy{Name: "model"}},
	}, append(costOf(len(prompt), request.MaxTokens), client.TTL(longestStream+settlingTime))...)
	switch {
	case err != nil:
		log.Print("cannot reserve: ", err)
		http.Error(w, "the request cannot be metered", http.StatusInternalServerError)
	case !reservation.Allowed:
		deny(w, reservation)
	default:
		sent := stream(w, r, prompt, request.MaxTokens)
		g.settle(reservation.Ticket, costOf(len(prompt), sent))
	}
}

func costOf(promptTokens, outputTokens int) []client.Option {
	return []client.Option{
		client.Unit("tokens", int64(promptTokens+outputTokens)),
		client.Unit("microdollars", int64(promptTokens*promptPrice+outputTokens*outputPrice)),
	}
}

func deny(w http.ResponseWriter, denial client.Reservation) {
	if denial.Wait != client.Never {
		w.Header().Set("Retry-After", strconv.FormatInt(int64((denial.Wait+time.Second-1)/time.Second), 10))
	}
	http.Error(w, fmt.Sprintf("over the limit %q of the %s", denial.DeniedBy.Name, denial.DeniedBy.Policy), http.StatusTooManyRequests)
}

// stream sends each token as a server-sent event, and returns how many the model made.
func stream(w http.ResponseWriter, r *http.Request, prompt []string, maxTokens int) (tokens int) {
	ctx, cancel := context.WithTimeout(r.Context(), longestStream)
	defer cancel()
	w.Header().Set("Content-Type", "text/event-stream")
	for token := range complete(ctx, prompt, maxTokens) {
		tokens++
		if _, err := fmt.Fprintf(w, "data: %s\n\n", token); err != nil || http.NewResponseController(w).Flush() != nil {
			break
		}
	}
	return tokens
}

// settle uses a context of its own, since a caller who hangs up must still pay for the tokens that
// were generated. Trying again is safe, because a ticket is settled only once.
func (g gateway) settle(ticket string, actual []client.Option) {
	ctx, cancel := context.WithTimeout(context.Background(), settlingTime)
	defer cancel()
	_, err := g.sluice.Settle(ctx, ticket, actual...)
	for errors.Is(err, client.ErrUnavailable) && ctx.Err() == nil {
		time.Sleep(time.Second)
		_, err = g.sluice.Settle(ctx, ticket, actual...)
	}
	if err != nil {
		log.Print("the estimate stands, as the ticket cannot be settled: ", err)
	}
}
