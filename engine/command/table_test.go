package command_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/command/catalog"
)

func TestEverySyntaxAgreesWithItsSpec(t *testing.T) { command.CheckSyntaxes(t, catalog.Table) }

func TestATableRefusesTwoCommandsOfOneName(t *testing.T) {
	family := []command.Family{{Name: "test", Specs: []*command.Spec{{Name: "ping"}}}}
	assert.PanicsWithValue(t, "two commands are named ping", func() { command.NewTable(family, family) })
}
