package policy

import "fmt"

// These names are reported for a subject that is on none of the file's plans.
const (
	// DefaultPlan stands for the policy's own limits.
	DefaultPlan = "default"
	// OverridePlan stands for limits that an override gives directly.
	OverridePlan = "override"
)

// A Plan replaces some of a policy's rules for the subjects that are assigned to it.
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
