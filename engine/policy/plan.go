package policy

import "fmt"

// The names that a subject's plan has when it is none of the file's.
const (
	// DefaultPlan is the policy's own limits.
	DefaultPlan = "default"
	// OverridePlan is limits that an override lists.
	OverridePlan = "override"
)

// A Plan is other rules for a policy's limits, to which subjects can be assigned.
type Plan struct {
	Name string
	// Limits are all that the plan's subjects have. With none, they are unlimited.
	Limits []Limit
}

// FindPlan returns the plan with this name, which is in lower case, or nil. The name may be DefaultPlan.
func (p *Policy) FindPlan(name []byte) *Plan { return p.plans[string(name)] }

// UnknownPlan returns the error for a name that FindPlan does not find.
func (p *Policy) UnknownPlan(name string) error {
	names := []string{DefaultPlan}
	for _, plan := range p.Plans {
		names = append(names, plan.Name)
	}
	return fmt.Errorf("the policy '%s' has no plan named '%.64s'; it has %s", p.Name, name, listOrNone(names))
}
