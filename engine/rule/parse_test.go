package rule

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func mustParse(t *testing.T, text string) Rule {
	t.Helper()
	r, err := Parse(text)
	require.NoError(t, err)
	return r
}

var spellings = []struct {
	want  Rule
	texts []string
}{
	{Rule{Limit: 100, Period: Minute, Capacity: 100}, []string{
		"100/m", "100/1m", "bucket:100/minute", "100 per minute", "100 PER 1 MIN", " Bucket : 100 / 60 seconds ",
		"100/60000ms", "100/mins", "100/60 Secs", "0100/01m", "100/m,burst=100", "100\tper\tminute\n",
	}},
	{Rule{Limit: 10, Period: Second, Capacity: 50}, []string{"10/s,burst=50", "10 per second, Burst = 50", "10/sec ,burst=50"}},
	{Rule{Algorithm: Leaky, Limit: 10, Period: Second}, []string{"leaky:10/s,burst=0"}},
	{Rule{Algorithm: Sliding, Limit: 5, Period: 2 * Hour, Capacity: 5}, []string{"sliding:5/2h", "SLIDING:5/2hrs", "sliding: 5 per 2 hours"}},
	{Rule{Algorithm: Log, Limit: 5, Period: Week, Capacity: 5}, []string{"log:5/w", "log:5/7 days", "log:5/1 week"}},
	{Rule{Algorithm: Fixed, Limit: 5, Period: Day, Capacity: 5}, []string{"fixed:5/24h"}},
	{Rule{Algorithm: Fixed, Limit: 5, Period: Day, Capacity: 5, calendar: calendarDay, zone: time.UTC}, []string{"fixed:5/day", "fixed:5/1d,TZ=utc"}},
	{Rule{Algorithm: Fixed, Limit: 5, Capacity: 5, calendar: calendarMonth, months: 12, zone: time.UTC}, []string{"fixed:5 per 12 Months"}},
	{Rule{Algorithm: Fixed, Limit: 5, Capacity: 5, calendar: calendarMonth, months: 12, zone: time.UTC}, []string{"fixed:5/year", "fixed:5/1y", "fixed:5/4 quarters"}},
	{Rule{Limit: 10, Period: Second, Capacity: 10}, []string{"10r/s", "10 req/sec", "10 Requests per second", "10rps", "10 QPS", "10.0/s", "010.00/1.0s"}},
	{Rule{Limit: 100, Period: Minute, Capacity: 100}, []string{"100 req/min", "100/1m0s", "100/0h1m0s", "100/M", "100 rpm"}},
	{Rule{Limit: 1000, Period: Hour, Capacity: 1000}, []string{"1,000/h", "1_000/h", "1 000/h", "1k/h", "1K calls/h", "1,000/h,burst=1,000", "1k/h,burst=1K"}},
	{Rule{Limit: 1_500_000, Period: Day, Capacity: 1_500_000}, []string{"1.5M/day", "1,500,000/d", "1,500k tokens/d", "1.500m/24h"}},
	{Rule{Limit: 1, Period: 2 * Second, Capacity: 1}, []string{"0.5/s", ".5/s", "0.500 r/s", "0.25/0.5s"}},
	{Rule{Limit: 5, Period: Second, Capacity: 5, SharesWhenFull: true}, []string{"5/s,on_full=share", "5/s, On_Full = Share"}},
	{Rule{Limit: 5, Period: 2 * Second, Capacity: 2}, []string{"2.5/s"}},
	{Rule{Limit: 333, Period: 1000 * Second, Capacity: 5}, []string{"0.333/s,burst=5"}},
	{Rule{Algorithm: Fixed, Limit: 1, Period: 2 * Day, Capacity: 1}, []string{"fixed:0.5/day"}},
	{Rule{Limit: 100, Period: 1500, Capacity: 100}, []string{"100/1.5s", "100/1s500ms"}},
	{Rule{Algorithm: Fixed, Limit: 100, Period: 90 * Minute, Capacity: 100}, []string{"fixed:100/1h30m", "fixed:100/1H30M", "fixed:100/1.5 hours", "fixed:100 per 1 hour 30 MIN"}},
	{Rule{Period: 1, Capacity: MaxAmount}, []string{"0/ms,burst=1000000000000000"}},
	{Rule{Limit: MaxAmount, Period: MaxPeriod, Capacity: MaxAmount}, []string{"1000000000000000/366d"}},
	{Rule{Limit: 1, Period: Day, Capacity: 36525}, []string{"1/d,burst=36525"}},
}

func TestRulesAsPeopleTypeThem(t *testing.T) {
	for _, spelling := range spellings {
		for _, text := range spelling.texts {
			assert.Equal(t, spelling.want, mustParse(t, text), text)
		}
	}
	assert.Equal(t, "America/New_York", mustParse(t, "fixed:1/week, tz = america/new_york").zone.String())
}

// mistakes maps a bad rule to what its error must say.
var mistakes = map[string]string{
	"":                             "LIMIT/PERIOD",
	"100":                          "LIMIT/PERIOD",
	"/m":                           `the limit ""`,
	"-1/m":                         `the limit "-1"`,
	"1000000000000001/s":           "from 0 to 1000000000000000",
	"100/":                         `the period ""`,
	"100/60":                       `the period "60"`,
	"0,5/s":                        "write a fraction with a point",
	"1,00/s":                       "only separate thousands",
	"0,500/s":                      "only separate thousands",
	"1.000/h":                      "could separate thousands",
	"10B/s":                        `the limit "10b"`,
	"1e3/s":                        `the limit "1e3"`,
	"0.0000000000000001/s":         "at most 15 digits",
	"2000000000m/s":                "from 0 to 1000000000000000",
	"0.001/d":                      "1 ms to 366 days",
	"log:2.5/s":                    "whole limit",
	"fixed:0.5/month":              "whole limit",
	"1/s,burst=1.5":                "whole number",
	"100/1m30":                     `the period "1m30"`,
	"100/1m30m":                    `the period "1m30m"`,
	"100/0.5ms":                    "whole number of milliseconds",
	"100/0h0m":                     "1 ms to 366 days",
	"100/99999999999999999999h1s":  "1 ms to 366 days",
	"fixed:1/1.5months":            "whole months",
	"fixed:1/2years":               "1 ms to 366 days",
	"100/year":                     "only the fixed algorithm",
	"fixed:100/M":                  "a minute or a month",
	"FIXED:100 per 3 M ,tz=UTC":    "a minute or a month",
	"100/0s":                       "1 ms to 366 days",
	"100/367d":                     "1 ms to 366 days",
	"100/18446744073709551617ms":   "1 ms to 366 days",
	"100/9223372036854775807w":     "1 ms to 366 days",
	"fixed:1/0month":               "1 ms to 366 days",
	"fixed:1/13months":             "1 ms to 366 days",
	"100/month":                    "only the fixed algorithm",
	"gcra:1/s":                     `unknown algorithm "gcra"`,
	"1/s,brust=5":                  `unknown option "brust=5"`,
	"1/s,":                         `unknown option ""`,
	"1/s,burst":                    `the burst ""`,
	"1/s,burst=1,burst=2":          "given twice",
	"log:1/s,burst=5":              "not for log",
	"1/d,burst=36526":              "100 years",
	"1/d,tz=UTC":                   "tz is for fixed windows",
	"fixed:1/h,tz=UTC":             "tz is for fixed windows",
	"fixed:1/d,tz=Mars/Olympus":    `unknown time zone "Mars/Olympus"`,
	"fixed:1/d,tz=Local":           "unknown time zone",
	"fixed:1/d,tz=../zoneinfo/UTC": "unknown time zone",
	"fixed:1/d,tz=":                "unknown time zone",

	strings.Repeat(" ", MaxLength) + "1/s": "longer than 256 bytes",
}

func TestErrorsNameTheBadPart(t *testing.T) {
	for text, cause := range mistakes {
		_, err := Parse(text)
		assert.ErrorContains(t, err, cause, text)
	}
}

func TestTheExamplesInErrorsAreValid(t *testing.T) {
	_, err := Parse("")
	_, examples, _ := strings.Cut(err.Error(), "valid examples: ")
	for example := range strings.SplitSeq(examples, " or ") {
		mustParse(t, example)
	}
}

func FuzzParse(f *testing.F) {
	for _, spelling := range spellings {
		f.Add(spelling.texts[0])
	}
	for text := range mistakes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := Parse(text)
		if err != nil {
			require.NotContains(t, err.Error(), "\n")
			return
		}
		require.NoError(t, r.checkBounds())
		require.Equal(t, r, mustParse(t, normalize(text)))
		const at = 1_800_000_000_000
		require.True(t, r.Window(at).Contains(at))
		// The HTTP API sends a rule in its canonical form.
		plain := mustParse(t, r.String())
		require.Equal(t, r.String(), plain.String())
		require.Equal(t, r.Window(at), plain.Window(at))
	})
}
