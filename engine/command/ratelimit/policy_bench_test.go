package ratelimit_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/sluicedb/sluice/test/commandtest"
)

// BenchmarkPolicies times calls from their arguments to their replies. Its profile has the compiler inline their paths.
func BenchmarkPolicies(b *testing.B) {
	const subjects, pipeline = 50_000, 64
	n := commandtest.NewPolicyNode(b, 1)
	n.Host.Marked = nil
	n.Load(`{
		api: {limits: {rpm: "1/10m,burst=1000000", daily: fixed:1000000/day, monthly: fixed:10000000/month}},
		global: {limits: [sliding:1000000/1d], scope: global},
		key: {limits: {rpm: "1/10m,burst=1000000", tpm: {rule: "1/s,burst=100000000", unit: tokens}, streams: {concurrent: 500}}},
		org: {limits: {budget: {rule: fixed:100000000000000/month, unit: cents}}}}`)
	run := func(calls [][][]byte) {
		n.Batch.Reset()
		n.Caller.Room = math.MaxInt32
		for _, args := range calls {
			n.Batch.Add(&n.Caller, args)
		}
		n.Batch.Run()
	}
	for name, format := range map[string]string{
		"check":   "RL.CHECK customer:%08d api",
		"global":  "RL.CHECK customer:%08d global",
		"reserve": "RL.RESERVE 3 key:%08d key org:%08[1]d org all org UNIT tokens 2000 UNIT cents 60",
	} {
		b.Run(name, func(b *testing.B) {
			calls, settlements := make([][][]byte, subjects), make([][][]byte, pipeline)
			for i := range calls {
				calls[i], settlements[i%pipeline] = bytes.Fields(fmt.Appendf(nil, format, i)), bytes.Fields([]byte("RL.SETTLE ticket UNIT tokens 1200 UNIT cents 36"))
			}
			b.ReportAllocs()
			b.ResetTimer()
			for done := 0; done < b.N; done += pipeline {
				if run(calls[rand.IntN(subjects-pipeline):][:pipeline]); name != "reserve" {
					continue
				}
				for i, settlement := range settlements {
					_, ticket, _ := bytes.Cut(n.Batch.Replies(i, i+1)[len("*4\r\n:1\r\n$"):], []byte("\r\n"))
					settlement[1] = append(settlement[1][:0], ticket[:bytes.IndexByte(ticket, '\r')]...)
				}
				run(settlements)
			}
		})
	}
	n.Batch.Reset()
}
