package test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

// pubSubDialogue has a line for each step: who sends what, and after "<" how many
// replies the subscriber then reads. The publisher always reads one.
const pubSubDialogue = `
	subscriber UNSUBSCRIBE < 1
	subscriber PUNSUBSCRIBE nothing < 1
	subscriber SUBSCRIBE < 1
	publisher PUBLISH unheard early < 0
	subscriber SUBSCRIBE news sport news < 3
	subscriber PSUBSCRIBE n[ae]* < 1
	publisher PUBLISH news hello < 2
	publisher PUBLISH nature hello < 1
	publisher PUBLISH other hello < 0
	publisher PUBSUB CHANNELS s* < 0
	publisher PUBSUB NUMSUB news other < 0
	publisher PUBSUB NUMSUB < 0
	publisher PUBSUB NUMPAT < 0
	publisher EVAL return(redis.call('publish','sport',redis.call('incr','undeclared'))) 1 declared < 1
	publisher EVAL redis.call('publish','sport','once');return(redis.call('mget','a','b','c','d','e')) 1 declared < 1
	publisher MULTI < 0
	publisher PUBLISH sport queued < 0
	publisher SET k v < 0
	publisher EXEC < 1
	publisher MULTI < 0
	publisher PUBLISH sport discarded < 0
	publisher DISCARD < 0
	publisher SELECT 3 < 0
	publisher PUBLISH sport elsewhere < 1
	subscriber PING < 1
	subscriber PING hello < 1
	subscriber GET k < 1
	subscriber UNSUBSCRIBE sport unknown < 2
	publisher PUBLISH sport late < 0
	subscriber UNSUBSCRIBE < 1
	subscriber UNSUBSCRIBE < 1
	subscriber PUNSUBSCRIBE < 1
	subscriber PING < 1
	subscriber SUBSCRIBE news < 1
	subscriber RESET < 1
	publisher PUBLISH news late < 0
	subscriber GET k < 1`

// playPubSub returns what both clients read. settle is called after each step.
func playPubSub(subscriber, publisher *harness.Client, settle func()) (transcript []string) {
	for line := range strings.Lines(strings.TrimSpace(pubSubDialogue)) {
		words := strings.Fields(line)
		args := words[1 : len(words)-2]
		transcript = append(transcript, strings.TrimSpace(line))
		if words[0] == "publisher" {
			transcript = append(transcript, publisher.Do(args...).String())
		} else {
			subscriber.Send(args...)
		}
		replies, _ := strconv.Atoi(words[len(words)-1])
		for range replies {
			transcript = append(transcript, subscriber.Receive().String())
		}
		settle()
	}
	return transcript
}

// awaitSameCounts waits until two nodes agree on the subscriptions to some channels, and to patterns.
func awaitSameCounts(t *testing.T, a, b *harness.Client, channels string) {
	counts := func(c *harness.Client) string { return say(c, "PUBSUB NUMSUB "+channels) + say(c, "PUBSUB NUMPAT") }
	harness.Eventually(t, "the nodes count the same subscribers", func() bool { return counts(a) == counts(b) })
}

func TestPubSubAnswersLikeRedis(t *testing.T) {
	t.Parallel()
	redis, lone, cluster := harness.Redis(t), harness.Sluice(t, "--shards", "8"), harness.NewCluster(t, 3)
	leader, follower := cluster.Leader(0).Process, cluster.Follower(0).Process
	play := func(protocol string, subscribeOn, publishOn *harness.Process) []string {
		subscriber, publisher := subscribeOn.Dial(t), publishOn.Dial(t)
		subscriber.Do("HELLO", protocol)
		publisher.Do("HELLO", protocol)
		publisher.Do("FLUSHALL")
		observers := []*harness.Client{subscribeOn.Dial(t), publishOn.Dial(t)}
		if subscribeOn == follower {
			observers = append(observers, leader.Dial(t))
		}
		return playPubSub(subscriber, publisher, func() {
			for _, observer := range observers[1:] {
				awaitSameCounts(t, observers[0], observer, "news sport")
			}
		})
	}
	for _, protocol := range []string{"2", "3"} {
		want := play(protocol, redis, redis)
		assert.Equal(t, want, play(protocol, lone, lone), "a lone node")
		assert.Equal(t, want, play(protocol, leader, follower), "through a follower")
		assert.Equal(t, want, play(protocol, follower, leader), "to a follower")
	}
}

func TestPubSubRefusesWhatItCannotDo(t *testing.T) {
	t.Parallel()
	node := harness.Sluice(t)
	c := node.Dial(t)
	converse(t, c, `
		MULTI -> +OK
		SUBSCRIBE news -> -ERR Command not allowed inside a transaction
		EXEC -> -EXECABORT
		EVAL return(redis.call('subscribe','news')) 0 -> -ERR This Redis command is not allowed from script
		EVAL_RO return(redis.call('publish','news','x')) 0 -> -ERR Write commands are not allowed from read-only scripts
		EVAL return(redis.call('publish',string.rep('x',16385),'x')) 0 -> -ERR a channel's name may have at most 16384 bytes
		SUBSCRIBE news `+strings.Repeat("x", 16385)+` -> -ERR a channel's name may have at most 16384 bytes
		PSUBSCRIBE `+strings.Repeat("*", 1025)+` -> -ERR a pattern may have at most 1024 bytes
		PUBSUB CHANNELS -> []`)
	patterns := []string{"PSUBSCRIBE"}
	for i := range 2000 {
		patterns = append(patterns, strconv.Itoa(i)+strings.Repeat("?", 1000))
	}
	assert.Contains(t, c.Do(patterns...).Text, "subscriptions may take at most 64 MiB")

	subscriber := node.Dial(t)
	subscriber.Do("SUBSCRIBE", "news")
	assert.Regexp(t, `^id=\d+ .* flags=P .*\n$`, c.Do("CLIENT", "LIST", "TYPE", "pubsub").Text)
	converse(t, c, "CLIENT KILL TYPE pubsub -> 1")
	harness.Eventually(t, "the subscription ends with its connection", func() bool { return say(c, "PUBSUB CHANNELS") == "[]" })
}

func TestMessagesReachEveryNodeOfSeveralGroups(t *testing.T) {
	t.Parallel()
	// With one replica of each group, no node hears of another's writes through a log.
	cluster := harness.NewCluster(t, 3, "--groups", "3", "--replicas", "1")
	var subscribers []*harness.Client
	for _, node := range cluster.Nodes {
		subscribers = append(subscribers, node.Dial(t))
		subscribers[len(subscribers)-1].Do("PSUBSCRIBE", "n*")
	}
	for _, node := range cluster.Nodes {
		c := node.Dial(t)
		for group := range 3 {
			key := harness.KeyOn(group, 3, "key")
			c.Pipeline([]string{"SET", key, "1"}, []string{"PUBLISH", "news", "plain"})
			expectEverywhere(t, subscribers, "plain")
			c.Do("EVAL", "redis.call('INCR', KEYS[1]) redis.call('PUBLISH', 'news', 'script')", "1", key)
			expectEverywhere(t, subscribers, "script")
			c.Pipeline([]string{"MULTI"}, []string{"PUBLISH", "news", "transaction"}, []string{"INCR", key}, []string{"EXEC"})
			expectEverywhere(t, subscribers, "transaction")
		}
	}
}

func expectEverywhere(t *testing.T, subscribers []*harness.Client, payload string) {
	t.Helper()
	for _, subscriber := range subscribers {
		require.Equal(t, payload, subscriber.Receive().Items[3].Text)
	}
}

func TestNoMessageLeavesALeaderWithoutItsMajority(t *testing.T) {
	t.Parallel()
	// The leader goes on serving for an election timeout after its followers have stopped.
	cluster := harness.NewCluster(t, 3)
	leader := cluster.Leader(0)
	subscriber, publisher := leader.Dial(t), leader.Dial(t)
	subscriber.Do("SUBSCRIBE", "news")
	for _, node := range cluster.Nodes {
		if node != leader {
			node.Kill()
		}
	}
	assert.Regexp(t, "^(UNKNOWN|TRYAGAIN)", publisher.Do("EVAL", "redis.call('SET', 'k', 1) redis.call('PUBLISH', 'news', 'unsafe')", "0").Text)
	assert.Equal(t, `["pong" ""]`, say(subscriber, "PING"))
}
