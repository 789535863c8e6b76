# shellcheck shell=bash
# For the tests that are shell scripts. They run from the top of the checkout, under `set -e`.

passed=0

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# check FUNCTION: runs one test, whose name states the behaviour. The first failure ends the run.
check() {
  local start=$SECONDS
  echo "... ${1//_/ }"
  "$1"
  echo "ok  ${1//_/ } ($((SECONDS - start)) s)"
  passed=$((passed + 1))
}

summary() { echo "$passed passed, 0 failed"; }

# expect WHAT ACTUAL EXPECTED
expect() { [[ $2 == "$3" ]] || fail "$1: expected '$3', got '$2'"; }

# await COMMAND...: waits until it succeeds.
await() {
  local deadline=$((SECONDS + 120))
  until "$@"; do
    ((SECONDS < deadline)) || fail "still false after two minutes: $*"
    sleep 0.3
  done
}

# quietly COMMAND...: shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || fail "$*"$'\n'"$output"
}

# documented PAGE TEXT: the code block of that page, or else the inline code, that has TEXT.
documented() {
  local found
  found=$(awk -v text="$2" '
    /^```/ { if (inside && index(block, text)) { printf "%s", block; exit } inside = !inside; block = ""; next }
    inside { block = block $0 "\n"; next }
    { for (i = 2; i < split($0, parts, "`"); i += 2) if (index(parts[i], text)) { print parts[i]; exit } }
  ' "$1")
  [[ $found ]] || fail "$1 has no code with: $2"
  echo "$found"
}

skip() {
  [[ ${CI:-} != true ]] || fail "cannot skip in CI: $*"
  echo "SKIPPED: $*"
  exit 0
}
