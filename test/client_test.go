package test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

func TestClientCommandsAnswerLikeRedis(t *testing.T) {
	answersLikeRedis(t, harness.Redis(t).Dial(t), harness.Sluice(t).Dial(t), `
		CLIENT; CLIENT ID x; CLIENT GETNAME; CLIENT SETNAME web; CLIENT GETNAME; CLIENT SETNAME né; RESET; CLIENT GETNAME
		CLIENT SETINFO LIB-NAME a; CLIENT SETINFO lib-ver 1; CLIENT SETINFO lib-ver é; CLIENT SETINFO other 1
		CLIENT NO-EVICT on; CLIENT NO-TOUCH off; CLIENT NO-EVICT x; CLIENT TRACKING off; CLIENT TRACKING x; CLIENT TRACKING on OPTIN
		CLIENT LIST x; CLIENT LIST TYPE pubsub; CLIENT LIST TYPE x; CLIENT LIST ID 999; CLIENT LIST ID x
		CLIENT KILL 127.0.0.1:1; CLIENT KILL ID 999; CLIENT KILL ID 0; CLIENT KILL ID x; CLIENT KILL TYPE x; CLIENT KILL TYPE normal
		CLIENT KILL ADDR 127.0.0.1:1; CLIENT KILL SKIPME x; CLIENT KILL ID 1 x; CLIENT KILL USER default
		CLUSTER SLOTS; CLUSTER INFO; READONLY; WAIT 0 0; WAIT x 0; SELECT 16; SELECT x; PING a b`)
}

func TestClientListDescribesAndKillCloses(t *testing.T) {
	node := harness.Sluice(t, "--users-file", fileWith(t, usersFile))
	admin := node.Dial(t)
	say(admin, "AUTH ops ops-s3cr3t")
	for _, filter := range []string{"ID {id}", "ADDR {addr}", "USER web", "TYPE normal", "{addr}"} {
		c := node.Dial(t)
		id, address := c.Do(strings.Fields("HELLO 3 AUTH web web-s3cr3t SETNAME shop")...).Field("id").Text, c.Conn.LocalAddr().String()
		converse(t, c, "SELECT 3 -> +OK\nCLIENT SETINFO LIB-NAME lib -> +OK\nCLIENT ID -> "+id)
		line := fmt.Sprintf(`id=%s addr=%s name=shop age=\d+ flags=N db=3 user=web resp=3 lib-name=lib lib-ver=\n$`, id, address)
		assert.Regexp(t, "^txt:"+line, c.Do("CLIENT", "INFO").Text)
		assert.Regexp(t, "^.*user=ops.*\n"+line, admin.Do("CLIENT", "LIST").Text)

		assert.Contains(t, []string{"1", "+OK"}, say(admin, "CLIENT KILL "+strings.NewReplacer("{id}", id, "{addr}", address).Replace(filter)))
		assert.False(t, answersPing(c), filter)
		harness.Eventually(t, "the connection is gone", func() bool { return admin.Info("connected_clients") == 1 })
	}
	admin.Write(harness.Encode("CLIENT", "KILL", "USER", "ops", "SKIPME", "no") + harness.Encode("PING"))
	assert.Equal(t, "[1]", fmt.Sprint(admin.ReceiveAll()))
}

func TestUnsupportedCommandsAreNamed(t *testing.T) {
	converse(t, harness.Sluice(t).Dial(t), `
		SSUBSCRIBE news -> -ERR unknown command 'SSUBSCRIBE': Sluice does not support sharded pub/sub
		xadd s * a b -> -ERR unknown command 'xadd': Sluice does not support streams
		CLIENT PAUSE 1 -> -ERR unknown subcommand 'PAUSE'
		CLIENT TRACKING on -> -ERR Sluice sends no invalidations
		CLIENT TRACKING on OPTIN BCAST -> -ERR Sluice sends no invalidations`)
}

func TestRueidisNeverCachesAValue(t *testing.T) {
	node := harness.Sluice(t)
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{node.Address}, PipelineMultiplex: -1})
	require.NoError(t, err)
	defer client.Close()
	ctx, writer := t.Context(), node.Dial(t)
	get := func() rueidis.Cacheable { return client.B().Get().Key("k").Cache() }
	for _, value := range []string{"old", "new"} {
		writer.Do("SET", "k", value)
		results := append(client.DoMultiCache(ctx, rueidis.CT(get(), time.Hour)),
			client.DoCache(ctx, get(), time.Hour),
			client.DoMultiCache(ctx, rueidis.CT(get().ToStaticTTL(), time.Hour))[0],
			client.DoCache(ctx, get().ToStaticTTL(), time.Hour),
			client.DoCache(ctx, client.B().Mget().Key("k", "{k}2").Cache(), time.Hour))
		for _, result := range results {
			assert.Error(t, result.Error())
			assert.False(t, result.IsCacheHit())
		}

		// The refusal does not spill over into the user's own transaction.
		results = client.DoMulti(ctx, client.B().Multi().Build(), client.B().Get().Key("k").Build(), client.B().Exec().Build())
		read, err := results[2].AsStrSlice()
		require.NoError(t, err)
		assert.Equal(t, []string{value}, read)
	}
}
