package script

import (
	"container/list"
	"iter"
)

// Only the scripts of SCRIPT LOAD are kept across a restart, because a client that uses EVAL can
// send the source again.
//
// All of a node's groups share the engine. But each group has a log of its own, and the node may be
// further along in one than in another. So a script records which groups have loaded it, and one
// group's SCRIPT FLUSH takes nothing from another.

// MaxGroups bounds the numbers of the groups.
const MaxGroups = 256

type groupSet [MaxGroups / 64]uint64

func (s *groupSet) has(group int) bool { return s[group/64]&(1<<(group%64)) != 0 }
func (s *groupSet) add(group int)      { s[group/64] |= 1 << (group % 64) }
func (s *groupSet) remove(group int)   { s[group/64] &^= 1 << (group % 64) }

// Loaded yields the sources of a group's scripts, in an order in which Load rebuilds the cache.
func (e *Engine) Loaded(group int) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, from := range [...]origin{sourceOnly, loaded} {
			for place := e.cache.lists[from].scripts.Back(); place != nil; place = place.Prev() {
				if script := place.Value.(*Script); script.loadedBy.has(group) && !yield(script.Source) {
					return
				}
			}
		}
	}
}

// Load is like Add, and also records that the group has loaded the script.
func (e *Engine) Load(source []byte, group int) (*Script, error) {
	script, err := e.add(source, loaded)
	if err == nil {
		script.loadedBy.add(group)
	}
	return script, err
}

// Flush forgets the scripts that a group has loaded.
func (e *Engine) Flush(group int) {
	for _, from := range [...]origin{sourceOnly, loaded} {
		e.cache.update(from, func(script *Script) { script.loadedBy.remove(group) })
	}
}

// ForgetEvaluated forgets that any script has come with EVAL.
func (e *Engine) ForgetEvaluated() {
	for from := range e.cache.lists {
		e.cache.update(origin(from), func(script *Script) { script.evaluated = false })
	}
}

// update calls change on each script of one origin. A script that no group has loaded any longer
// moves to the evaluated ones if it has come with EVAL, and is otherwise dropped.
func (c *cache) update(from origin, change func(*Script)) {
	var next *list.Element
	for place := c.lists[from].scripts.Front(); place != nil; place = next {
		next = place.Next()
		script := place.Value.(*Script)
		change(script)
		if script.loadedBy != (groupSet{}) {
			continue
		}
		c.remove(script)
		if script.evaluated {
			c.insert(script, &c.lists[evaluated])
		}
	}
}

// Evaluated reports whether the script has come with EVAL since ForgetEvaluated.
func (s *Script) Evaluated() bool { return s.evaluated }

// KnownTo reports whether a group may run the script by its SHA-1.
func (s *Script) KnownTo(group int) bool { return s.evaluated || s.loadedBy.has(group) }
