package test

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

const defaultAddress = "127.0.0.1:6379"

// A manualReader types one page's commands into a shell. Each address on the page
// stands for a free port on loopback, so nothing leaves the machine.
type manualReader struct {
	t         *testing.T
	place     string
	folder    string
	exports   string
	addresses map[string]string
	// nodes has the running nodes, by the addresses that the page gives them.
	nodes map[string]*harness.Process
}

func newReader(t *testing.T) *manualReader {
	return &manualReader{t: t, folder: t.TempDir(), addresses: make(map[string]string), nodes: make(map[string]*harness.Process)}
}

var (
	writtenAddress = regexp.MustCompile(`(localhost|\w+([.-]\w+)+):\d+`)
	nodeFlag       = regexp.MustCompile(`--node \w+`)
	founderEntry   = regexp.MustCompile(`(\w+)=[\w.-]+:\d+`)
)

func (r *manualReader) localize(line string) string {
	return writtenAddress.ReplaceAllStringFunc(line, func(written string) string {
		written = strings.NewReplacer("0.0.0.0:", "127.0.0.1:", "localhost:", "127.0.0.1:").Replace(written)
		if r.addresses[written] == "" {
			r.addresses[written] = harness.LastingAddress(r.t)
		}
		return r.addresses[written]
	})
}

func (r *manualReader) run(s exampleStep) {
	line, _, _ := strings.Cut(" "+s.typed, " #")
	line = strings.NewReplacer("go run ./cmd/sluice", "sluice", "=...", "=a-secret-that-is-long-enough").Replace(strings.Trim(line, " &"))
	switch program, _, _ := strings.Cut(line, " "); {
	case line == "":
	case program == "export":
		r.exports += line + "\n"
	case strings.HasPrefix(line, "sluice serve"):
		r.serve(line)
	case strings.HasPrefix(line, "go run ./examples/") && strings.HasSuffix(s.typed, "&"):
		r.serveExample(strings.TrimPrefix(line, "go run "))
	case program == "sluice", program == "redis-cli", program == "curl", program == "jq":
		r.prepareFor(line)
		p := r.start(line, r.folder, defaultAddress)
		require.Zero(r.t, p.Wait(), "%s: %s", r.place, line)
		r.compare(s, strings.ReplaceAll(p.Log(), "\r\n", "\n"))
	case program == "go", program == "docker", program == "kubectl", strings.HasPrefix(program, "scripts/"):
		// These take minutes, or need more than a test has.
		checkMention(r.t, line)
	default:
		r.t.Errorf("%s: TestManualExamples cannot run %q; a block that is no example is marked as text", r.place, program)
	}
}

// start runs a command line in a shell, in which sluice and redis-cli use the address of node by default.
func (r *manualReader) start(line, folder, node string) *harness.Process {
	line, node = r.localize(strings.ReplaceAll(line, "/var/lib/", "./")), r.localize(node)
	require.NotContains(r.t, strings.ReplaceAll(line, "://127.0.0.1:", ""), "://", "%s: write a URL as SCHEME://my-host:PORT, to have a stand-in", r.place)
	_, port, _ := net.SplitHostPort(node)
	line = strings.NewReplacer("redis-cli ", "redis-cli -p "+port+" ", "curl ", "curl --silent --noproxy '*' ").Replace(line)
	return harness.Start(r.t, harness.Program(r.t, "bash"), harness.Options{
		Args: []string{"-o", "pipefail", "-c", r.exports + "exec " + line},
		Env:  []string{"PATH=" + filepath.Dir(harness.Binary(r.t)) + ":" + os.Getenv("PATH"), "SLUICE_LISTEN=" + node, "SLUICE_ADDRESS=" + node},
		Dir:  folder,
	})
}

// serve replaces the page's node. A line with --peers is run for each of them.
func (r *manualReader) serve(line string) {
	if old := r.nodes[defaultAddress]; old != nil {
		old.Kill()
	}
	if strings.Contains(line, ".pem") {
		identity := newIdentity(r.t)
		for name, source := range map[string]string{"chain.pem": identity.cert, "key.pem": identity.key} {
			content, err := os.ReadFile(source)
			require.NoError(r.t, err)
			r.write(name, string(content))
		}
	}
	var otherFounders []*harness.Process
	if _, peers, found := strings.Cut(line, "--peers "); found {
		line += " " + harness.SteadyLeaders
		for _, match := range founderEntry.FindAllStringSubmatch(peers, -1)[1:] {
			own := "node-" + match[1] + ":6379"
			ownLine := strings.Replace(nodeFlag.ReplaceAllString(line, "--node "+match[1]), "0.0.0.0:6379", own, 1)
			otherFounders = append(otherFounders, r.start(ownLine, r.t.TempDir(), own))
		}
	}
	node := r.start(line, r.folder, defaultAddress)
	r.awaitServing(defaultAddress, node)
	for _, founder := range otherFounders {
		require.NotNil(r.t, founder.AwaitLog("msg=serving"), "%s: a founder did not start", r.place)
	}
	if strings.Contains(line, "--http ") {
		require.NotNil(r.t, node.AwaitLog("listening for HTTP"), r.place)
	}
}

// serveExample builds one of the sample servers, and starts it with the page's flags.
func (r *manualReader) serveExample(line string) {
	source, flags, _ := strings.Cut(line, " ")
	output, exitCode := harness.Run(r.t, "go", harness.Options{
		Args: []string{"build", "-buildvcs=false", "-o", filepath.Join(r.folder, "example"), source}, Dir: treeRoot,
	})
	require.Zero(r.t, exitCode, "%s: %s", r.place, output)
	// With its usual timeout, it would decide by itself whenever a busy machine delays the node.
	example := r.start("./example --timeout "+harness.Patience.String()+" "+flags, r.folder, defaultAddress)
	require.NotNil(r.t, example.AwaitLog("serving"), "%s: the example did not start", r.place)
}

func (r *manualReader) awaitServing(address string, node *harness.Process) {
	require.NotNil(r.t, node.AwaitLog("msg=serving"), "%s: the node did not start", r.place)
	r.nodes[address] = node
}

// prepareFor starts the servers that a command line expects to be running, and checks that its programs are installed.
func (r *manualReader) prepareFor(line string) {
	const otherNode, oldRedis = "other-node:6379", "old-redis:6379"
	for _, program := range []string{"redis-cli", "curl", "jq"} {
		if strings.Contains(line, program+" ") {
			harness.Program(r.t, program)
		}
	}
	switch {
	case strings.HasPrefix(line, "curl"), strings.HasPrefix(line, "jq"):
	case strings.Contains(line, otherNode):
		r.needNode(otherNode)
	case strings.Contains(line, oldRedis):
		if r.addresses[oldRedis] == "" {
			r.addresses[oldRedis] = harness.Redis(r.t).Address
		}
		r.needNode(defaultAddress)
	case !strings.HasPrefix(line, "sluice policies"):
		r.needNode(defaultAddress)
	}
}

func (r *manualReader) needNode(address string) {
	if r.nodes[address] == nil {
		r.awaitServing(address, r.start("sluice serve --ephemeral", r.folder, address))
	}
}
