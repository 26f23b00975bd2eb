package script

import (
	"container/list"
	"iter"
)

// Only the scripts of SCRIPT LOAD outlive a restart. A client that uses EVAL
// has the source at hand.
//
// All of a node's groups share the engine, but each has a log of its own, and
// their replicas are not equally far in them. So a script knows which groups
// have loaded it, and one group's SCRIPT FLUSH takes nothing from another.

// MaxGroups bounds the numbers of the groups.
const MaxGroups = 256

type groupSet [MaxGroups / 64]uint64

func (s *groupSet) has(group int) bool { return s[group/64]&(1<<(group%64)) != 0 }
func (s *groupSet) add(group int)      { s[group/64] |= 1 << (group % 64) }
func (s *groupSet) remove(group int)   { s[group/64] &^= 1 << (group % 64) }

// Loaded yields the sources of a group's scripts, in an order in which Load rebuilds the cache.
func (e *Engine) Loaded(group int) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, from := range [...]origin{dormant, loaded} {
			for place := e.cache.shelves[from].scripts.Back(); place != nil; place = place.Prev() {
				if script := place.Value.(*Script); script.loadedBy.has(group) && !yield(script.Source) {
					return
				}
			}
		}
	}
}

// Load is Add for a script that a group keeps.
func (e *Engine) Load(source []byte, group int) (*Script, error) {
	script, err := e.add(source, loaded)
	if err == nil {
		script.loadedBy.add(group)
	}
	return script, err
}

// Flush forgets the scripts that a group has loaded.
func (e *Engine) Flush(group int) {
	for _, from := range [...]origin{dormant, loaded} {
		e.cache.review(from, func(script *Script) { script.loadedBy.remove(group) })
	}
}

// ForgetEvaluated forgets that any script has come with EVAL.
func (e *Engine) ForgetEvaluated() {
	for from := range e.cache.shelves {
		e.cache.review(origin(from), func(script *Script) { script.evaluated = false })
	}
}

// review changes each script of a shelf, and keeps it only where there is still a reason to.
func (c *cache) review(from origin, change func(*Script)) {
	var next *list.Element
	for place := c.shelves[from].scripts.Front(); place != nil; place = next {
		next = place.Next()
		script := place.Value.(*Script)
		if change(script); script.loadedBy != (groupSet{}) {
			continue
		}
		if c.remove(script); script.evaluated {
			c.insert(script, &c.shelves[evaluated])
		}
	}
}

// Evaluated reports whether the script has come with EVAL since ForgetEvaluated.
func (s *Script) Evaluated() bool { return s.evaluated }

// KnownTo reports whether a group may run the script by its name.
func (s *Script) KnownTo(group int) bool { return s.evaluated || s.loadedBy.has(group) }
