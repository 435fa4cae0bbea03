# The pinned tools, where they are installed, and how a step is announced. Sourced by the scripts beside it.
golangci_lint=github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
apidiff=golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5
export GOBIN="${XDG_CACHE_HOME:-$HOME/.cache}/rocketmq-go-tools"

step() { printf '\n== %s (%d s in)\n' "$1" "$SECONDS"; }
