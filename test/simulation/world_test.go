package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/raft"
	"github.com/sluicedb/sluice/test/harness"
	"github.com/sluicedb/sluice/test/history"
)

const (
	shards            = 4
	clientsPerMachine = 2
	callsPerKeySet    = 150
	// A cluster gets this long to recover by itself.
	patience = 20 * time.Second
)

// A world is a cluster and its clients.
type world struct {
	seed    uint64
	random  *rand.Rand
	dir     string
	began   time.Time
	network *network
	// machines belongs to the goroutine that brings the faults.
	machines []*machine
	running  sync.WaitGroup

	serving     context.Context
	stopClients context.CancelFunc
	clients     sync.WaitGroup
	serial      atomic.Int64

	mutex   sync.Mutex
	history []porcupine.Operation
	// failedCalls has the calls that got an error, or lost their connection.
	failedCalls []failedCall
	// log has the schedule as it was carried out, among the nodes' own lines.
	log, failures []string
}

type failedCall struct {
	machine *machine
	began   time.Duration
	cause   string
}

// simulate founds a cluster, runs a scenario while clients call it, and checks their history.
func simulate(t *testing.T, seed uint64, founders, groups int, scenario func(*world)) {
	t.Helper()
	w := &world{seed: seed, random: rand.New(rand.NewPCG(seed, 0)), dir: harness.QuickFolder(t)}
	inBubble(t, func() {
		w.began, w.network = time.Now(), newNetwork(seed)
		w.serving, w.stopClients = context.WithCancel(context.Background())
		defer w.end()
		config := raft.Config{Founders: make(map[string]string), Shards: shards, Groups: groups, Replicas: 3}
		for i := range founders {
			name := string(rune('a' + i))
			config.Founders[name] = addressOf(name)
		}
		for range founders {
			w.addMachine(config)
		}
		if w.awaitWhole() {
			scenario(w)
			w.readAll()
		}
	})
	if violation := history.Check(w.history); violation != "" {
		w.failures = append(w.failures, "the history is not linearizable, in µs, of "+violation)
	}
	if len(w.failures) > 0 {
		t.Errorf("seed %d\n%s\n\n%s", seed, strings.Join(w.log, "\n"), strings.Join(w.failures, "\n"))
	}
}

// inBubble runs on a simulated clock. When hashicorp/raft shuts down it can leave a future
// unanswered. synctest then panics because of the goroutine that waits for it, which is ignored.
func inBubble(t *testing.T, run func()) {
	finished := false
	defer func() {
		if finished {
			_ = recover()
		}
	}()
	synctest.Test(t, func(*testing.T) {
		run()
		finished = true
	})
}

func (w *world) end() {
	w.stopClients()
	for _, m := range w.machines {
		m.paused.Store(false)
		m.kill()
	}
	w.clients.Wait()
	w.running.Wait()
	// By then the calls that the nodes were forwarding have given up.
	time.Sleep(5 * time.Second)
}

func (w *world) now() time.Duration { return time.Since(w.began) }

// Write takes a line of a node's log.
func (w *world) Write(line []byte) (int, error) {
	w.note("    %s", strings.TrimSpace(string(line)))
	// No fault restores an old copy of a folder, and the refill would hide a false alarm.
	if strings.Contains(string(line), "it is an old copy") {
		w.fail("a node took its folder for an old copy")
	}
	return len(line), nil
}

func (w *world) note(format string, args ...any) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.log = append(w.log, fmt.Sprintf("%7.3f ", w.now().Seconds())+fmt.Sprintf(format, args...))
}

func (w *world) fail(format string, args ...any) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.failures = append(w.failures, fmt.Sprintf("at %.3f: ", w.now().Seconds())+fmt.Sprintf(format, args...))
}

func (w *world) failed() bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return len(w.failures) > 0
}

func (w *world) check(err error) {
	if err != nil {
		w.fail("%v", err)
	}
}

func (w *world) addMachine(config raft.Config) {
	name := string(rune('a' + len(w.machines)))
	m := &machine{world: w, name: name, config: config, disk: &disk{dir: filepath.Join(w.dir, name), synced: make(map[string]syncedFile)}}
	w.check(os.Mkdir(m.disk.dir, 0o700))
	w.machines = append(w.machines, m)
	m.start()
	for i := range uint64(clientsPerMachine) {
		random := rand.New(rand.NewPCG(w.seed, uint64(name[0])*clientsPerMachine+i))
		w.clients.Go(func() {
			for ; w.serving.Err() == nil; time.Sleep(time.Duration(random.Int64N(int64(120 * time.Millisecond)))) {
				w.call(m, history.Choose(w.serial.Add(1), callsPerKeySet, random))
			}
		})
	}
}

// members returns the machines that have not been ordered out.
func (w *world) members() []*machine {
	return slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return m.removed.Load() })
}

func (w *world) others(m *machine) []*machine {
	return slices.DeleteFunc(w.members(), func(other *machine) bool { return other == m })
}

func (w *world) anyOf(machines []*machine) *machine { return machines[w.random.IntN(len(machines))] }

// leader returns a member that leads a group, or any member if none does.
func (w *world) leader(group int) *machine {
	for _, m := range w.members() {
		if node := m.node(); node != nil && node.Replica(group) != nil && node.Replica(group).Leads() {
			return m
		}
	}
	return w.members()[0]
}

func hasCode(reply harness.Reply, code string) bool {
	return reply.Kind == harness.Error && strings.HasPrefix(reply.Text, code+" ")
}

// call adds to the history, and reports whether it got an answer.
func (w *world) call(m *machine, c history.Call) (answered bool) {
	began := w.now()
	reply, err := m.do(c.Args()...)
	seen := history.OutcomeOf(reply)
	seen.Unknown = err != nil || reply.Kind == harness.Error
	if err == nil && seen.Unknown && !hasCode(reply, "TRYAGAIN") && !hasCode(reply, "UNKNOWN") {
		w.fail("%v on %s gave %v", c.Args(), m.name, reply)
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if seen.Unknown {
		w.failedCalls = append(w.failedCalls, failedCall{m, began, fmt.Sprint(c.Args(), " ", reply.Text, " ", err)})
	}
	if !seen.Unknown || !c.Reads() && err != errRefused && !hasCode(reply, "TRYAGAIN") { //nolint:errorlint // it is never wrapped
		w.history = append(w.history, history.Operation(c, seen, began.Microseconds(), w.now().Microseconds()))
	}
	return !seen.Unknown
}

// expect makes a call outside the history, whose reply must begin as wanted.
func (w *world) expect(m *machine, want string, args ...string) harness.Reply {
	reply, err := m.do(args...)
	if !w.failed() && (err != nil || !strings.HasPrefix(reply.String(), want)) {
		w.fail("%v on %s gave %v %v, not %s", args, m.name, reply, err, want)
	}
	return reply
}

// readAll stops the clients, and reads every key once more.
func (w *world) readAll() {
	w.stopClients()
	w.clients.Wait()
	for _, read := range history.LastReads(w.serial.Load(), callsPerKeySet) {
		if w.failed() || !w.await("every key can be read", patience, func() bool { return w.call(w.members()[0], read) }) {
			return
		}
	}
}

func (w *world) await(what string, patience time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(min(patience/20, 100*time.Millisecond)) {
		if time.Now().After(deadline) {
			w.fail("waited %v in vain until %s", patience, what)
			return false
		}
	}
	return true
}

// serves reports whether a write to each shard succeeds through a machine.
func (m *machine) serves() bool {
	for shard := range shards {
		if reply, err := m.do("SET", harness.KeyOn(shard, shards, "probe"), "1"); err != nil || reply.Kind == harness.Error {
			return false
		}
	}
	return true
}

func (w *world) awaitService(machines []*machine, patience time.Duration) bool {
	return !slices.ContainsFunc(machines, func(m *machine) bool { return !w.await(m.name+" serves", patience, m.serves) })
}

// awaitWhole waits until the cluster lists exactly the members, and each is ready and has its replicas.
func (w *world) awaitWhole() bool {
	var reason string
	isWhole := w.await("the cluster is whole", patience, func() bool {
		reason = w.whyNotWhole()
		return reason == ""
	})
	if !isWhole {
		w.fail("%s", reason)
	}
	return isWhole && w.awaitService(w.members(), patience)
}

func (w *world) whyNotWhole() string {
	for _, m := range w.members() {
		node := m.node()
		if node == nil {
			return m.name + " has not started"
		}
		if err := node.Ready(); err != nil {
			return fmt.Sprint(m.name, " is not ready: ", err)
		}
		topology := node.Topology()
		if len(topology.Nodes) != len(w.members()) ||
			slices.ContainsFunc(topology.Nodes, func(n command.ClusterNode) bool { return !n.Up || n.Leaving }) ||
			slices.ContainsFunc(topology.Shards, func(s command.ClusterShard) bool { return s.Leader == "" || s.Moving || len(s.Replicas) == 0 }) {
			return fmt.Sprintf("%s sees %+v", m.name, topology)
		}
	}
	return ""
}

// expectNoFailedCalls fails if a call that begins on one of these machines while do runs gets no answer.
func (w *world) expectNoFailedCalls(machines []*machine, do func()) {
	from := w.now()
	do()
	until := w.now()
	time.Sleep(5 * time.Second) // by then those calls have ended
	w.mutex.Lock()
	failedCalls := w.failedCalls
	w.mutex.Unlock()
	for _, s := range failedCalls {
		if from <= s.began && s.began <= until && slices.Contains(machines, s.machine) {
			w.fail("a call on %s at %.3f failed: %s", s.machine.name, s.began.Seconds(), s.cause)
		}
	}
}
