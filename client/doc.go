// Package client is the Go SDK for Mayfly. Its requests and answers are the types of package [api].
//
// [FromEnv] finds the server as the command line does, but starts no daemon. A sandbox from
// [Client.Create] lasts until [Client.Destroy], or until a timeout that its request sets.
//
// A path in a sandbox is absolute, or relative to its image's WORKDIR. Symbolic links are followed.
//
// # Errors
//
// An error that the server gave is an [*api.Error], and [api.ReasonOf] says which kind.
// [ErrConnect] means that nothing was sent.
//
// A call waits out a first-use build, the judge's queue and the account's request rate, for as
// long as its context allows. Nothing else is tried again.
package client
