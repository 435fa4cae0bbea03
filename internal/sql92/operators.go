package sql92

func not(v value, _ lookup) value {
	if v.kind != truth {
		return v
	}
	return boolean(v.whole == 0)
}

func negate(v value, _ lookup) value {
	if !v.isNumber() {
		return value{}
	}
	v.whole, v.real = -v.whole, -v.real
	return v
}

// asCondition is a bare property used as a condition.
func asCondition(v value, _ lookup) value {
	if v.kind == null {
		return v
	}
	return boolean(false)
}

func isNull(v value, _ lookup) value { return boolean(v.kind == null) }

// junction is OR if decisive is true, and AND if it is false.
func junction(decisive bool, right *term) step {
	return func(left value, get lookup) value {
		if left == boolean(decisive) {
			return left
		}
		return combine(decisive, left, right.eval(get))
	}
}

// combine ends a junction that its left side did not decide.
func combine(decisive bool, left, right value) value {
	if right == boolean(!decisive) {
		return left
	}
	return right
}

func equalTo(right *term) step {
	return func(a value, get lookup) value {
		b := right.eval(get)
		switch {
		case b.kind == failed:
			return b
		case b.kind == null:
			return boolean(a.kind == null)
		case a.kind == null:
			return a
		case a.kind == truth && b.kind == text:
			return value{kind: failed} // the broker converts text to a boolean on the left only
		}
		a, b = a.as(b.kind), b.as(a.kind)
		switch {
		case a.kind == failed || b.kind == failed:
			return value{kind: failed}
		case a.isNumber() && b.isNumber():
			return boolean(compareNumbers(a, b) == 0)
		}
		return boolean(a == b)
	}
}

// ordered is the comparison that op spells.
func ordered(op string, right *term) step {
	less, equal := op[0] == '<', len(op) == 2
	return func(a value, get lookup) value {
		if a.kind == null {
			return a
		}
		b := right.eval(get)
		switch {
		case b.kind == null || b.kind == failed:
			return b
		case a.kind == text && b.kind == text:
			a, b = a.as(double), b.as(double)
		default:
			a, b = a.as(b.kind), b.as(a.kind)
		}
		if a.kind == failed || b.kind == failed {
			return value{kind: failed}
		}
		order := compareNumbers(a, b)
		return boolean(order == 0 && equal || order != 0 && order < 0 == less)
	}
}

// both joins two tests of one value, as junction does.
func both(decisive bool, first, second step) step {
	return func(v value, get lookup) value {
		left := first(v, get)
		if left.kind == failed || left == boolean(decisive) {
			return left
		}
		return combine(decisive, left, second(v, get))
	}
}

func memberOf(set map[string]bool, negated bool) step {
	return func(v value, _ lookup) value {
		if v.kind != text {
			return value{}
		}
		return boolean(set[v.text] != negated)
	}
}

func search(has func(s, part string) bool, part string, negated bool) step {
	return func(v value, _ lookup) value {
		return boolean(v.kind == text && part != "" && has(v.text, part) != negated)
	}
}
