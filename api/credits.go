package api

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Credits is an amount in millionths of a credit. What a credit is worth is the operator's affair.
type Credits int64

// Credit is one credit.
const Credit Credits = 1_000_000

// String writes an amount in credits, exactly, such as 12.5.
func (c Credits) String() string {
	sign, size := "", uint64(c)
	if c < 0 {
		sign, size = "-", -size
	}
	text := fmt.Sprintf("%s%d.%06d", sign, size/uint64(Credit), size%uint64(Credit))
	return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
}

var decimal = regexp.MustCompile(`^([+-]?[0-9]{1,12})(?:\.([0-9]{1,6}))?$`)

// ParseCredits reads what String writes.
func ParseCredits(text string) (Credits, error) {
	parts := decimal.FindStringSubmatch(text)
	if parts == nil {
		return 0, fmt.Errorf("%.40q is not an amount of credits; write one such as 500 or 0.25, with up to six decimals", text)
	}
	micros, err := strconv.ParseInt(parts[1]+(parts[2] + "000000")[:6], 10, 64)
	return Credits(micros), err
}

// For returns what some seconds cost at c an hour, rounded down.
func (c Credits) For(seconds int64) Credits {
	const hour = 3600
	return c*Credits(seconds/hour) + c*Credits(seconds%hour)/hour
}
