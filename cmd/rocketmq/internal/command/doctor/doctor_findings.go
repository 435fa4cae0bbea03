package doctor

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rocketmq/rocketmq"
)

// A status says how much a finding matters. Only problem and unchecked change the exit status.
type status string

const (
	ok        status = "ok"
	note      status = "note"    // a fact that explains an error, if a program needs what is missing
	warning   status = "warning" // it may be on purpose, or may pass
	unchecked status = "unchecked"
	problem   status = "problem"
)

// A finding is one item of "doctor --json".
type finding struct {
	Status status `json:"status"`
	// Check is the kind of finding, such as "disk". Scripts may depend on it, but not on the texts.
	Check   string `json:"check"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
	Advice  string `json:"advice,omitempty"`
}

// A report gathers the findings about one subject, such as "broker broker-a".
type report struct {
	subject  string
	findings []finding
}

func (r *report) add(s status, check, text, advice string) {
	r.findings = append(r.findings, finding{Status: s, Check: check, Subject: r.subject, Text: text, Advice: advice})
}

// addFailure takes the error of a call that looks at the subject. It adds nothing for a broker that is reported already.
func (r *report) addFailure(check string, err error) {
	switch {
	case errors.Is(err, rocketmq.ErrDenied):
		r.add(unchecked, check, textOf(err), "use an account with admin: true on 4.9, or a Super user on 5.x")
	case err != nil && !errors.Is(err, errUnreachable):
		r.add(unchecked, check, textOf(err), "")
	}
}

// orFine returns the findings, or else one that says that all is well.
func (r *report) orFine(check, text string) []finding {
	if !slices.ContainsFunc(r.findings, func(f finding) bool { return f.Status != note }) {
		return append([]finding{{Status: ok, Check: check, Subject: r.subject, Text: text}}, r.findings...)
	}
	return r.findings
}

func textOf(err error) string { return strings.ReplaceAll(err.Error(), "rocketmq: ", "") }

// some names the first few items, and counts the rest.
func some[T any](items []T) string {
	const most = 4
	var names []string
	for _, item := range items[:min(len(items), most)] {
		names = append(names, fmt.Sprint(item))
	}
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(items)-most)
	}
	return strings.Join(names, ", ")
}
