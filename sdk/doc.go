// Package sdk has no code. Its tests hold the Go, Python and Node middleware to one
// table of cases, and try the Python and Node packages against real clusters.
//
// The tests with the build tag "sdk" need the packages installed, which scripts/test-sdk does.
package sdk
