package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/server/policyfile"
)

type policiesCommand struct {
	Check policiesCheckCommand `cmd:"" help:"Check a file of policies, and show how it is read."`
}

type policiesCheckCommand struct {
	File string `arg:"" help:"The YAML file."`
}

func (c *policiesCheckCommand) Run() error {
	file, err := policyfile.Open(c.File)
	if err != nil {
		return err
	}
	for _, p := range file.Policies().All() {
		fmt.Printf("%s: %s%s%s%s%s%s\n", p.Name, describeLimits(p.Limits), when(p.Secret, "; secret"), when(p.Shadow, "; shadow"), when(p.FailClosed, "; fails closed"),
			when(p.Global, "; global"), when(p.Share, "; keeps to its share while cut off"))
		if len(p.Penalty) > 0 {
			fmt.Printf("  penalty: %s\n", describeTimes(p.Penalty))
		}
		for _, plan := range p.Plans {
			fmt.Printf("  plan %s: %s\n", plan.Name, describeLimits(plan.Limits))
		}
		for _, override := range p.Overrides {
			fmt.Printf("  %q: %s%s\n", p.ShownName(&override), when(override.Plan != "", "plan "+override.Plan+", "), describeLimits(override.Limits))
		}
	}
	_, err = fmt.Printf("OK, digest %s\n", file.Digest())
	return err
}

func describeLimits(limits []policy.Limit) string {
	var rules []string
	for _, limit := range limits {
		rules = append(rules, when(!limit.Unnamed, limit.Name+" = ")+limit.String()+when(limit.Unit != "", " in "+limit.Unit))
	}
	return cmp.Or(strings.Join(rules, " and "), "unlimited")
}

func describeTimes(times []int64) string {
	var texts []string
	for _, length := range times {
		texts = append(texts, rule.Rule{Period: length}.PeriodText())
	}
	return strings.Join(texts, ", then ")
}
