package catalog

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/engine/command"
)

func TestAPreparedContextFindsTheCommandsOfEveryPackage(t *testing.T) {
	var c command.Context
	Prepare(&c)
	for name, want := range map[string]string{"RL.Take": "rl.take", "get": "get", "MULTI": "multi", "ping": "ping"} {
		if spec := c.Table.Find([]byte(name)); assert.NotNil(t, spec, name) {
			assert.Equal(t, want, spec.Name)
		}
	}
	assert.Nil(t, c.Table.Find([]byte("xadd")))
}
