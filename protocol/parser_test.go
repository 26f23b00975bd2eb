package protocol

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"
)

// parseStream feeds a parser as a connection does. The first read brings first bytes, and each
// later one step more. It returns the requests up to the first error.
func parseStream(limits Limits, stream string, first, step int) (requests [][]string, err error) {
	parser, input, done := Parser{Limits: limits}, []byte(stream), 0
	for arrived := min(first, len(input)); ; {
		args, size, err := parser.Next(input[done:arrived:arrived], nil)
		switch {
		case err != nil || size == 0 && arrived == len(input):
			return requests, err
		case size == 0:
			arrived = min(arrived+step, len(input))
		case len(args) > 0:
			requests = append(requests, texts(args))
		}
		done += size
	}
}

func texts(args [][]byte) (all []string) {
	for _, arg := range args {
		all = append(all, string(arg))
	}
	return all
}

func TestParserAgreesWithRedconAtEverySplit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 60 {
		var stream []byte
		for range 1 + random.IntN(3) {
			if random.IntN(4) == 0 {
				stream = append(stream, "SET key \"two words\"\r\n"...)
			}
			count := []int{1, 3, 9, 10, 12}[random.IntN(5)]
			stream = redcon.AppendArray(stream, count)
			for range count {
				arg := make([]byte, []int{0, 1, 9, 10, 99, 100, random.IntN(100)}[random.IntN(7)])
				for i := range arg {
					arg[i] = "\r\n$*1a\x00\xff"[random.IntN(8)]
				}
				stream = redcon.AppendBulk(stream, arg)
			}
		}
		var want [][]string
		for rest := bytes.Clone(stream); len(rest) > 0; {
			complete, args, _, left, err := redcon.ReadNextCommand(rest, nil)
			require.True(t, complete && err == nil)
			want, rest = append(want, texts(args)), left
		}
		for split := range stream {
			step := len(stream)
			if split == 0 {
				step = 1
			}
			got, err := parseStream(DefaultLimits, string(stream), split, step)
			require.NoError(t, err)
			require.Equal(t, want, got, "split at %d", split)
		}
	}
}

var validRequests = map[string][]string{
	"PING\n":                          {"PING"},
	"\r\n \n*0\r\n  GET \t k \r\n":    {"GET", "k"},
	`SET "" ''` + "\n":                {"SET", "", ""},
	`"a\x41\n\"\\\q\xZZ"` + "\n":      {"aA\n\"\\qxZZ"},
	`'it\'s \n' pre"fix ed"` + "\n":   {`it's \n`, "prefix ed"},
	"SET protocol HTTP/1.1\r\n":       {"SET", "protocol", "HTTP/1.1"},
	"GET /path\r\n":                   {"GET", "/path"},
	"*1\r\n$14\r\nGET / HTTP/1.1\r\n": {"GET / HTTP/1.1"},
}

func TestValidRequests(t *testing.T) {
	for stream, want := range validRequests {
		for _, step := range []int{1, len(stream)} {
			got, err := parseStream(DefaultLimits, stream, 0, step)
			assert.NoError(t, err, "%q", stream)
			assert.Equal(t, [][]string{want}, got, "%q", stream)
		}
	}
}

var badRequests = map[string]string{
	"*-1\r\n":                          "invalid multibulk length",
	"*x\r\n":                           "invalid multibulk length",
	"*\r\n":                            "invalid multibulk length",
	"*1\n$1\na\n":                      "invalid multibulk length",
	"*99999999999999999999":            "invalid multibulk length",
	"*1048577\r\n":                     "at most 1048576 arguments",
	"*1\r\n:1\r\n":                     "expected '$', got ':'",
	"*1\r\n$-1\r\n":                    "invalid bulk length",
	"*1\r\n$1:\r\n":                    "invalid bulk length",
	"*1\r\n$18446744073709551617\r\na": "invalid bulk length",
	"*1\r\n$33554432\r\n":              "at most 33554432 bytes",
	"*1\r\n$1\r\nab\r\n":               "longer than its stated length",
	"GET \"k\n":                        "unbalanced quotes",
	"GET 'k'x\n":                       "unbalanced quotes",

	"POST / HTTP/1.1\r\nHost: a\r\n\r\nFLUSHALL\r\n": ErrHTTP.Error(),
	"GET /a?b=\"c HTTP/1.0\r\n":                      ErrHTTP.Error(),
	"GET http://localhost/ HTTP/1.1\r\n":             ErrHTTP.Error(),
	"PRI * HTTP/2.0\r\n":                             ErrHTTP.Error(),
	"hOsT: localhost\r\n":                            ErrHTTP.Error(),
}

func TestBadRequestsEndTheStream(t *testing.T) {
	for stream, cause := range badRequests {
		for _, step := range []int{1, len(stream) + 5} {
			got, err := parseStream(DefaultLimits, "PING\n"+stream, 0, step)
			assert.ErrorContains(t, err, cause, "%q", stream)
			assert.Equal(t, [][]string{{"PING"}}, got, "%q", stream)
		}
	}
}

func TestLimitsAreExact(t *testing.T) {
	const request = "*2\r\n$1\r\na\r\n$1\r\nb\r\n"
	line := strings.Repeat("a", MaxInlineBytes)
	for i, c := range []struct {
		limits Limits
		stream string
		fits   bool
	}{
		{Limits{len(request), 2}, request + request, true},
		{Limits{len(request) - 1, 2}, request, false},
		{Limits{len(request), 1}, request, false},
		{DefaultLimits, line + "\r\n", true},
		{DefaultLimits, line + "a", false},
		{Limits{100, 2}, "a b\n", true},
		{Limits{100, 2}, "a b c\n", false},
	} {
		got, err := parseStream(c.limits, c.stream, 0, 1)
		assert.Equal(t, c.fits, err == nil, "case %d: %v", i, err)
		assert.Equal(t, c.fits, len(got) > 0, "case %d", i)
	}
}

// However the input is split, the outcome is the same, and what was read
// survives being written and read again.
func FuzzParser(f *testing.F) {
	for stream := range validRequests {
		f.Add(stream, uint8(0))
	}
	for stream := range badRequests {
		f.Add(stream, uint8(2))
	}
	f.Fuzz(func(t *testing.T, stream string, step uint8) {
		limits := Limits{RequestBytes: 200, Arguments: 12}
		whole, wholeErr := parseStream(limits, stream, len(stream), 1)
		split, splitErr := parseStream(limits, stream, 0, 1+int(step))
		require.Equal(t, whole, split)
		require.Equal(t, wholeErr, splitErr)

		var written []byte
		for _, request := range whole {
			written = redcon.AppendAny(written, request)
		}
		again, err := parseStream(DefaultLimits, string(written), len(written), 1)
		require.NoError(t, err)
		require.Equal(t, whole, again)
	})
}
