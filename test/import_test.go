package test

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

func TestImportCopiesEveryTypeAndOnlyReads(t *testing.T) {
	t.Parallel()
	redis, node := harness.Redis(t), harness.Sluice(t, "--shards=4")
	c := redis.Dial(t)
	fillWithEveryType(c)
	c.Do(append([]string{"MSET"}, manyKeys("", 5000)[1:]...)...)
	converse(t, c, "ACL SETUSER reader on >s3cr3t/@ ~* +@all -@write -@admin -> +OK")
	changes := c.Info("rdb_changes_since_last_save")
	output := succeedsOn(t, node, "import", "--from", "redis://reader:s3cr3t%2F%40@"+redis.Address)
	assert.Contains(t, output, "imported 2,536 keys in")
	assert.NotContains(t, output, "skipped")
	assert.Equal(t, changes, c.Info("rdb_changes_since_last_save"))
	assertSameKeys(t, c, node.Dial(t), harness.Patience)
}

// importsPartly runs an import that must end with the status for keys that could not be copied.
func importsPartly(t *testing.T, node *harness.Process, args ...string) string {
	t.Helper()
	output, code := runOn(t, node, append([]string{"import"}, args...)...)
	require.Equal(t, 3, code, output)
	return output
}

func TestImportReportsWhatItSkips(t *testing.T) {
	t.Parallel()
	redis, node := harness.Redis(t, "--databases", "20"), harness.Sluice(t)
	c := redis.Dial(t)
	for command := range strings.SplitSeq("SET kept 1; HSET plain a 1; XADD events * a 1; HSET fields a 1 b 2; HEXPIRE fields 999 FIELDS 1 b; SELECT 17; SET far 1; SELECT 1; SET one 1", ";") {
		say(c, command)
	}
	huge := strings.Repeat("v", 32<<20+1)
	c.Pipeline([]string{"SET", "huge", huge}, append(manyKeys("RPUSH", 600), huge))
	output := importsPartly(t, node, "--from", "redis://"+redis.Address)
	for _, line := range []string{
		"imported 3 keys in",
		"5 keys could not be copied",
		`skipped 1 key: Sluice has no type "stream" (such as "events")`,
		`skipped 1 key: Sluice has no TTLs on the fields of a hash (such as "fields")`,
		"skipped 1 key: Sluice has only the databases 0 to 15",
		"skipped 2 keys: a value is too large for Sluice",
	} {
		assert.Contains(t, output, line)
	}
	converse(t, node.Dial(t), "DBSIZE -> 2\nSELECT 1 -> +OK\nKEYS * -> [\"one\"]")

	say(c, "DEL huge key:0")
	output = succeedsOn(t, node, "import", "--replace", "--from", "redis://"+redis.Address+"/1")
	assert.Contains(t, output, "skipped 5 keys: the URL names another database")
}

func TestAFailedImportShowsNoPasswordAndDeletesNothing(t *testing.T) {
	t.Parallel()
	redis, node := harness.Redis(t, "--requirepass", secret), harness.Sluice(t)
	c := node.Dial(t)
	say(c, "SET own 1")
	for url, cause := range map[string]string{
		"redis://" + redis.Address:                     "it needs a password",
		"redis://:wrong-s3cr3t@" + redis.Address:       "WRONGPASS",
		"redis://:s3cr3t%zz@" + redis.Address:          "percent-encoded",
		"redis://s3cr3t/x@" + redis.Address:            "percent-encoded",
		"redis://s3cr3t#x@" + redis.Address:            "percent-encoded",
		"s3cr3t:x@" + redis.Address:                    "expected redis://",
		"redis://:s3cr3t@" + redis.Address + "/s3cr3t": "expected redis://",
		"redis://" + node.Address:                      "this is Sluice, not Redis",
	} {
		failsOn(t, node, cause, "import", "--replace", "--from", url)
	}
	failsOn(t, node, "unexpected argument ***@", "import", "redis://:s3cr3t@"+redis.Address)
	password := fileWith(t, secret)
	failsOn(t, redis, "is not Sluice", "import", "--replace", "--password-file", password, "--from", "redis://s3cr3t@"+redis.Address)
	converse(t, c, "DBSIZE -> 1")
	succeedsOn(t, node, "import", "--merge", "--from", "redis://s3cr3t@"+redis.Address)
	succeedsOn(t, node, "import", "--merge", "--from", "redis://default:@"+redis.Address, "--from-password-file", password)
}

func TestImportFindsEveryPrimaryOfACluster(t *testing.T) {
	t.Parallel()
	var primaries []*harness.Process
	var clients []*harness.Client
	for _, slots := range []string{"0 8000", "8001 16383"} {
		_, bus, _ := net.SplitHostPort(harness.LastingAddress(t))
		redis := harness.Redis(t, "--cluster-enabled", "yes", "--cluster-port", bus)
		primaries, clients = append(primaries, redis), append(clients, redis.Dial(t))
		converse(t, clients[len(clients)-1], "CLUSTER ADDSLOTSRANGE "+slots+" -> +OK")
		converse(t, clients[0], "CLUSTER MEET 127.0.0.1 "+redis.Port()+" "+bus+" -> +OK")
	}
	for _, c := range clients {
		harness.Eventually(t, "the cluster is up", func() bool { return strings.Contains(say(c, "CLUSTER INFO"), "cluster_state:ok") })
		for i := range 100 {
			say(c, fmt.Sprintf("SET key:%d %[1]d EX 999", i)) // each takes its own
		}
	}
	node := harness.Sluice(t)
	assert.Contains(t, succeedsOn(t, node, "import", "--from", "redis://"+primaries[1].Address), "imported 100 keys in")
	converse(t, node.Dial(t), "DBSIZE -> 100\nGET key:42 -> \"42\"")
}

func TestImportDeletesNothingIfTheSourceCannotBeRead(t *testing.T) {
	t.Parallel()
	redis, node := harness.Redis(t), harness.Sluice(t)
	source, c := redis.Dial(t), node.Dial(t)
	say(c, "SET own 1")
	refuses := func(cause, url string) {
		t.Helper()
		failsOn(t, node, cause, "import", "--replace", "--from", "redis://"+url)
		converse(t, c, `KEYS * -> ["own"]`)
	}
	refuses("no key that can be copied; the node is unchanged", redis.Address)

	fillWithEveryType(source)
	converse(t, source, "HEXPIRE lasting:hash 999 FIELDS 1 item0 -> [1]")
	refuses("no key that can be copied", redis.Address+"/7")
	for command := range strings.FieldsSeq("INFO SELECT SCAN TYPE PTTL GETRANGE STRLEN GET HSCAN HPTTL LRANGE SSCAN ZSCAN") {
		converse(t, source, "ACL SETUSER reader reset on >s3cr3t ~* +@all -"+command+" -> +OK")
		refuses(command+": NOPERM", "reader:s3cr3t@"+redis.Address)
	}
	converse(t, source, "ACL SETUSER reader reset on >s3cr3t ~other:* +@all -> +OK")
	refuses("may not read them", "reader:s3cr3t@"+redis.Address)

	renamed := harness.Redis(t, "--rename-command", "PTTL", "")
	say(renamed.Dial(t), "SET k 1")
	refuses("import needs PTTL", renamed.Address)

	// This primary takes connections, and never answers.
	_, port, _ := net.SplitHostPort(harness.Listen(t).Addr().String())
	converse(t, source, "REPLICAOF 127.0.0.1 "+port+" -> +OK")
	refuses("not in sync with its primary", redis.Address)
}

func TestImportFromASyncedReplicaWithOnlyTheCommandsItNeeds(t *testing.T) {
	t.Parallel()
	primary, node := harness.Redis(t, "--repl-diskless-sync-delay", "0"), harness.Sluice(t)
	say(primary.Dial(t), "MSET mine 1 other 2")
	replica := harness.Redis(t, "--replicaof", "127.0.0.1", primary.Port())
	c := replica.Dial(t)
	harness.Eventually(t, "the replica is in sync", func() bool { return strings.Contains(say(c, "INFO replication"), "master_link_status:up") })
	converse(t, c, "ACL SETUSER reader on >s3cr3t ~mine +@connection +@keyspace +@string +info -> +OK")
	output := importsPartly(t, node, "--replace", "--from", "redis://reader:s3cr3t@"+replica.Address)
	assert.Contains(t, output, `skipped 1 key: the source's user may not read them (such as "other")`)
	converse(t, node.Dial(t), `KEYS * -> ["mine"]`)
}

func TestImportKeepsNoExpiringFieldOfValkey(t *testing.T) {
	t.Parallel()
	valkey, node := harness.Valkey(t), harness.Sluice(t)
	converse(t, valkey.Dial(t), `
		HSET plain a 1 b 2 -> 2
		HSET fields a 1 b 2 -> 2
		HEXPIRE fields 999 FIELDS 1 b -> [1]`)
	output := importsPartly(t, node, "--from", "redis://"+valkey.Address)
	assert.Contains(t, output, `skipped 1 key: Sluice has no TTLs on the fields of a hash (such as "fields")`)
	converse(t, node.Dial(t), "KEYS * -> [\"plain\"]\nHMGET plain a b -> [\"1\" \"2\"]")
}

// counterName is the key in which envoyproxy/ratelimit counts a descriptor, some years ago.
func counterName(descriptor string, yearsAgo int64) string {
	const year = 365 * 24 * 60 * 60
	return fmt.Sprint(descriptor, "_", (time.Now().Unix()/year-yearsAgo)*year)
}

func TestImportCarriesTheCountersOfEnvoy(t *testing.T) {
	t.Parallel()
	redis := harness.Redis(t)
	source := redis.Dial(t)
	say(source, "SELECT 3")
	for name, hits := range map[string]string{
		counterName("edge_user_a", 0):                 "2",
		counterName("edge_user_a", 1):                 "3",
		counterName("edge_user_old", 1):               "3",
		counterName("edge_user_over_used", 0):         "9223372036854775807",
		counterName("edge_user_text", 0):              "many",
		counterName("edge_tenant_t", 0):               "4",
		counterName("edge_tenant_t_path_/files/*", 0): "1",
		counterName("blue_edge_user_b", 0):            "1",
	} {
		require.Equal(t, "OK", source.Do("SET", name, hits, "EX", "999").Text)
	}
	command := []string{"import", "--merge", "--from", "redis://" + redis.Address}
	for name, node := range map[string]*harness.Process{
		"lone":    harness.Sluice(t, envoyFlags(t)...),
		"cluster": harness.NewCluster(t, 3, envoyFlags(t, "--groups=3")...).Nodes[0].Process,
	} {
		for range 2 {
			output := succeedsOn(t, node, command...)
			assert.Contains(t, output, "carried the usage in 4 keys", name)
			assert.Contains(t, output, `carried no usage from 1 key named like envoyproxy/ratelimit's counters (such as "blue_`, name)
		}
		p := dialGRPC(t, node)
		p.converse(`
			edge user=a -> OK 0/3
			edge user=a -> OVER_LIMIT !0/3
			edge user=over_used -> OVER_LIMIT !0/3
			edge user=old user=text user=b -> OK 2/3 2/3 2/3
			edge tenant=t tenant=t,path=/files/x -> OK 5/10 0/2`)
	}

	// This node has no files of its own.
	node := harness.Sluice(t)
	assert.Contains(t, succeedsOn(t, node, command...), "carried no usage from 7 keys")
	assert.Contains(t, succeedsOn(t, node, append(command, "--envoy-config", envoyFolder(t), "--envoy-prefix", "blue_")...), "carried the usage in 1 key")
	converse(t, node.Dial(t), "RL.PEEK envoy:edge|user=b|365d fixed:3/365d -> [1 3 2\nDBSIZE -> 1")
}
