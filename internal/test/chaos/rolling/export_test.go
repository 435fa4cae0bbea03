package rolling

// IgnoringKeys is this library with the bug ignoreKeys.
func IgnoringKeys() Program { return library("ignoring keys", ignoreKeys) }

// SkippingCatchUp is this library with the bug skipCatchUp.
func SkippingCatchUp() Program { return library("skipping the catch-up", skipCatchUp) }

// WithholdingAcks is this library with the bug withholdAcks.
func WithholdingAcks() Program { return library("withholding acknowledgements", withholdAcks) }
