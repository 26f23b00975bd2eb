package access

// A Role says which commands a user may run. The command table lists the roles for each command.
type Role uint8

const (
	// App may run everything that cannot harm the node or all its users at once.
	App Role = iota
	// Admin may also flush, close others' connections, back up and change the cluster.
	Admin
	// Decide may ask for decisions and read usage, but change no limit by other means.
	Decide
	// Monitor may read the node's status.
	Monitor
	// Viewer may do what Monitor may, and run all commands that only read. No account has this
	// role: the console uses it on behalf of a Monitor.
	Viewer

	// Roles is the number of roles.
	Roles = iota
)

var rolesByName = map[string]Role{"app": App, "admin": Admin, "decide": Decide, "monitor": Monitor}

// MayDecide reports whether the role may ask for decisions.
func (r Role) MayDecide() bool { return r <= Decide }

// MayMonitor reports whether the role may see metrics and the console.
func (r Role) MayMonitor() bool { return r != Decide }
