// Package crash marks the places between two steps that must survive a crash.
// In a build without the tag "faults" it does nothing.
package crash

// FileVariable names a file in which a test puts a number N. The process then
// kills itself at the Nth Point from then on, and leaves that point's name there.
const FileVariable = "MAYFLY_TEST_CRASH_FILE"
