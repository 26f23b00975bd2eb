// Api is a small service that limits GET / by the caller's IP.
//
//	go run ./examples/api --listen 127.0.0.1:8080 --sluice 127.0.0.1:6379 --rule 30/h
//
// A password comes from $SLUICE_PASSWORD.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/sluicedb/sluice/client"
	"github.com/sluicedb/sluice/client/middleware"
)

var (
	listen    = flag.String("listen", "127.0.0.1:8080", "the address to serve HTTP on")
	addresses = flag.String("sluice", "127.0.0.1:6379", "a Sluice node, or some nodes of a cluster with commas between")
	rule      = flag.String("rule", "30/h", "the limit for each IP")
	timeout   = flag.Duration("timeout", 250*time.Millisecond, "how long Sluice may be silent before deciding locally")
)

func main() {
	flag.Parse()
	log.Fatal(serve())
}

func serve() error {
	sluice, err := client.New(client.Options{
		Addresses: strings.Split(*addresses, ","),
		Password:  os.Getenv("SLUICE_PASSWORD"),
		Timeout:   *timeout,
	})
	if err != nil {
		return err
	}
	defer sluice.Close()

	limited, err := middleware.New(sluice, middleware.Config{
		Tiers: []middleware.Tier{{Name: "api", Key: middleware.ByIP, Limit: client.Limit{Rule: *rule}}},
	})
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.Handle("GET /{$}", limited(http.HandlerFunc(greet)))

	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		return err
	}
	log.Printf("serving http://%s/", listener.Addr())
	server := http.Server{Handler: routes, ReadTimeout: 10 * time.Second}
	return server.Serve(listener)
}

func greet(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "hello") }
