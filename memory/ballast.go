package memory

import "sync"

// Ballast returns heap memory that is never touched. Code that makes much garbage should keep it
// alive. The keys lie outside the heap, which is therefore so small that an HTTP or gRPC server
// would cause a collection every thousand calls. The ballast lets this much more garbage build up
// between collections, whatever the size of the heap.
var Ballast = sync.OnceValue(func() []byte { return make([]byte, 32<<20) })
