package web

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzABodyIsReadAsTheStandardLibraryReadsIt(f *testing.F) {
	f.Add(`{"key": "\u00e9\n", "rule": "1/s", "cost": 2, "id": null}`)
	f.Add(`{"\u006bey":"","policy":"p","delta":-1e3} `)
	f.Fuzz(func(t *testing.T, body string) {
		var o requestBody
		if o.parse(bytes.NewBufferString(body), subjectFields|1<<ruleField|1<<idField|1<<costField|1<<deltaField) != nil {
			return
		}
		// A Number takes only numbers, and keeps their text.
		var want struct {
			Key, Rule, Policy, ID *string
			Cost, Delta           *json.Number
		}
		require.NoError(t, json.Unmarshal([]byte(body), &want))
		for field, value := range map[int]*string{
			keyField: want.Key, ruleField: want.Rule, policyField: want.Policy, idField: want.ID,
			costField: (*string)(want.Cost), deltaField: (*string)(want.Delta),
		} {
			require.Equal(t, value != nil, o.given.has(field))
			if value != nil {
				require.Equal(t, *value, string(o.values[field]))
			}
		}
	})
}
