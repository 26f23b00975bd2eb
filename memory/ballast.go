package memory

import "sync"

// Ballast returns heap memory that is never touched. Code that makes much garbage should keep it
// alive. The keys lie outside the heap, which is therefore so small that an HTTP server or a Raft
// log would cause many collections a second. The ballast lets a fixed amount of garbage build up
// between collections. A higher GOGC would instead multiply whatever else the heap holds.
var Ballast = sync.OnceValue(func() []byte { return make([]byte, 32<<20) })
