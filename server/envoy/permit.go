package envoy

import (
	"fmt"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/command"
)

// permit checks a whole request of a restricted user before any of it is charged.
func (x *exchange) permit() error {
	if !x.user.Role.MayDecide() {
		return fmt.Errorf("NOPERM User %s has no permissions to ask for decisions", x.user.Name)
	}
	for c := range x.each(func(c *claim) bool { return c.role >= enforced }) {
		if err := c.permit(x.user); err != nil {
			return err
		}
	}
	// A denial may have to refund what was just taken. The role decide may not refund, so the
	// request runs with the role app.
	x.user = x.user.As(access.App)
	return nil
}

func (c *claim) permit(user *access.User) error {
	if err := command.PermitAdjustment(user, -c.cost); err != nil && isRefund(c) {
		return err
	}
	if isPolicy(c) {
		return command.PermitSubject(user, c.key, c.rule)
	}
	return command.PermitKey(user, c.key)
}
