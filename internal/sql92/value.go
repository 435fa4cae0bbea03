package sql92

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

type kind uint8

const (
	null   kind = iota
	failed      // an evaluation error, which ends the whole filter
	truth
	text
	small // a 32-bit integer; the numbers are in order of width
	large
	double
)

type value struct {
	kind  kind
	whole int64 // truth, small and large
	real  float64
	text  string
}

func boolean(b bool) value {
	if b {
		return value{kind: truth, whole: 1}
	}
	return value{kind: truth}
}

func (v value) isNumber() bool { return v.kind >= small }

func (v value) float() float64 {
	if v.kind == double {
		return v.real
	}
	return float64(v.whole)
}

// as converts text to kind k by Java's rules, and leaves other values alone.
func (v value) as(k kind) value {
	if v.kind != text {
		return v
	}
	switch k {
	case truth:
		return boolean(strings.EqualFold(v.text, "true"))
	case small, large:
		n, err := strconv.ParseInt(strings.Map(asciiDigit, v.text), 10, 64)
		if err != nil || k == small && n != int64(int32(n)) {
			return value{kind: failed}
		}
		return value{kind: k, whole: n}
	case double:
		return parseDouble(v.text)
	}
	return v
}

// asciiDigit translates the digits of other scripts, which Java accepts in integers.
func asciiDigit(r rune) rune {
	if r > unicode.MaxASCII {
		for _, digits := range unicode.Nd.R16 {
			if rune(digits.Lo) <= r && r <= rune(digits.Hi) {
				return '0' + (r-rune(digits.Lo))%10
			}
		}
	}
	return r
}

var javaDouble = regexp.MustCompile(`^[\x00- ]*(?:[+-]?(NaN)|([+-]?Infinity)|` +
	`([+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|0[xX](?:[[:xdigit:]]+\.?[[:xdigit:]]*|\.[[:xdigit:]]+)[pP][+-]?\d+))[fFdD]?)[\x00- ]*$`)

func parseDouble(s string) value {
	m := javaDouble.FindStringSubmatch(s)
	if m == nil {
		return value{kind: failed}
	}
	f, _ := strconv.ParseFloat(m[1]+m[2]+m[3], 64) // out of range gives an infinity, as in Java
	return value{kind: double, real: f}
}

// compareNumbers orders two numbers as Java does: NaN is the greatest, and -0.0 is less than 0.0.
func compareNumbers(a, b value) int {
	if a.kind != double && b.kind != double {
		return cmp.Compare(a.whole, b.whole)
	}
	x, y := a.float(), b.float()
	switch {
	case math.IsNaN(x) || math.IsNaN(y):
		return cmp.Compare(y, x)
	case x == y:
		return cmp.Compare(math.Copysign(1, x), math.Copysign(1, y))
	}
	return cmp.Compare(x, y)
}
