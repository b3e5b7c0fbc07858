package manual

import "github.com/mayfly-vm/mayfly/api"

// meanings say what each reason is, and what to do about it.
var meanings = map[api.Reason]string{
	api.ReasonInvalid:          "A field or a parameter is wrong; the message names it",
	api.ReasonUnauthorized:     "The key is missing or wrong",
	api.ReasonNoCredit:         "The account has no credit left. Nothing was done",
	api.ReasonForbidden:        "Not allowed: the key or token does not cover it, the account is suspended, or it is a reserved port or a path under /proc",
	api.ReasonNotFound:         "No such route, sandbox, file or other resource",
	api.ReasonMethodNotAllowed: "The route takes other methods, which are in the Allow header",
	api.ReasonRequestTimeout:   "The body stalled, or a process that was waited for is still running",
	api.ReasonConflict:         "A name or an idempotency key is in use, or the sandbox is in the wrong state",
	api.ReasonUnrestorable:     "A saved state is damaged or from another host; cold_boot still gives its disk",
	api.ReasonOutputExpired:    "That output is no longer kept; go on from oldest_available_seq",
	api.ReasonTooLarge:         "The body is over its limit",
	api.ReasonNotJSON:          "Send the body with Content-Type: application/json",
	api.ReasonBusy:             "Too much at once. Nothing was done; retry after Retry-After",
	api.ReasonOverQuota:        "It would pass one of the account's quotas. Nothing was done; free something, or retry after Retry-After",
	api.ReasonRateLimited:      "The account has made too many requests. Nothing was done; retry after Retry-After",
	api.ReasonInternal:         "The server's fault; see its log",
	api.ReasonNotImplemented:   "A route of CreateOS's that Mayfly lacks",
	api.ReasonGuestUnreachable: "The sandbox did not answer, or was lost midway. The call may have had its effect",
	api.ReasonRegistry:         "A container registry failed or could not be reached",
	api.ReasonNoCapacity:       "The host has no room. Nothing was done; retry after Retry-After",
	api.ReasonPreparing:        "An image or its snapshot is being built, and the message has the progress. Repeat the request",
	api.ReasonUnavailable:      "A host, the database or the bucket is away. Retry after Retry-After",
	api.ReasonDiskFull:         "The sandbox's disk or the host's is full",
}
