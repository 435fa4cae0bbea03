package rocketmq

import (
	"slices"
	"strings"
)

// A Filter chooses which of a topic's messages a consumer gets. The zero Filter matches all.
type Filter struct {
	kind filterKind
	expr string
}

type filterKind uint8

const (
	matchAll filterKind = iota
	byTags
	bySQL
)

// Tags matches messages that have one of the tags. An entry may list several, as "a || b", and "*" matches all.
// White space around a tag is ignored. With no tag at all, using the filter gives ErrInvalid.
func Tags(tags ...string) Filter {
	var set []string
	for _, entry := range tags {
		for tag := range strings.SplitSeq(entry, "||") {
			if tag = strings.TrimSpace(tag); tag != "" {
				set = append(set, tag)
			}
		}
	}
	if slices.Contains(set, "*") {
		return Filter{}
	}
	slices.Sort(set)
	// The spaces keep a tag that ends in "|" from joining the separator.
	return Filter{byTags, strings.Join(slices.Compact(set), " || ")}
}

// SQL matches the messages whose properties satisfy an SQL92 expression, such as "age BETWEEN 0 AND 6". The brokers
// need enablePropertyFilter.
//
// A broker would silently ignore SQL from the first word that it does not know, such as LIKE. So a consumer refuses
// such a filter.
func SQL(expr string) Filter { return Filter{bySQL, strings.TrimSpace(expr)} }

// Type returns RocketMQ's name for the kind of filter: "TAG" or "SQL92".
func (f Filter) Type() string {
	if f.kind == bySQL {
		return "SQL92"
	}
	return "TAG"
}

// Expression returns the filter as a broker gets it.
func (f Filter) Expression() string {
	if f.kind == matchAll {
		return "*"
	}
	return f.expr
}
