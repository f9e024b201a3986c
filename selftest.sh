#!/bin/bash
# ./selftest.sh [--online[=URL]]
#
# A tour of what is installed, after `make install` if nothing is. Your agent does a small task for
# a scripted model on this machine, so it needs no account. Only --online sends traffic outside.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
. "$here/scripts/setup.sh"
case ${1:-} in
    "") online= ;;
    --online) online=https://example.com ;;
    --online=*) online=${1#*=} ;;
    *) fail "Unknown option $1." "Usage: ./selftest.sh [--online[=URL]]" ;;
esac

PATH=$PATH:$(dirname "$launcher")
scratch=$(cd "$(mktemp -d)" && pwd -P)
model=
finish() {
    [ -z "$model" ] || { kill "$model" && sandbox --dir "$scratch/project" rm --force; } > /dev/null 2>&1 || true
    rm -rf "$scratch"
}
trap finish EXIT
mkdir "$scratch/project"
cd "$scratch/project"

# Whatever your settings share or allow, this run gets none of it, and made-up keys.
unset CLAUDE_CODE_OAUTH_TOKEN ANTHROPIC_AUTH_TOKEN CODEX_API_KEY
export SANDBOX_AUTH=broker OPENAI_API_KEY=made-up-$$ ANTHROPIC_API_KEY=made-up-$$
box() { sandbox --quiet --clean --network off "$@"; }

find_flavours() {
    flavours=
    for flavour in minimal full; do
        if SANDBOX_IMAGE_FLAVOR=$flavour sandbox image id > /dev/null 2>&1; then flavours+=" $flavour"; fi
    done
    [ -n "$flavours" ]
}
if ! find_flavours; then
    make --no-print-directory -C "$here" install
    find_flavours || fail "No image is ready, even after \`make install\`." "See \`sandbox image id\`."
fi
export SANDBOX_IMAGE_FLAVOR=${flavours##* }

python=$installed/bin/python
[ -x "$python" ] || python=python3
mkfifo "$scratch/url"
"$python" "$here/tests/scripted_model.py" --port 0 --log "$scratch/requests" > "$scratch/url" &
model=$!
disown
read -r url < "$scratch/url"
export OPENAI_BASE_URL=$url/v1 ANTHROPIC_BASE_URL=$url

git init --quiet
echo "Be brief." > AGENTS.md
echo "private" > "$scratch/outside.txt"

passed=0 failed=0
check() {
    if "${@:2}" > "$scratch/output" 2>&1 < /dev/null; then
        passed=$((passed + 1)) && echo "ok    $1"
    else
        failed=$((failed + 1)) && echo "FAIL  $1" && sed 's/^/      /' "$scratch/output"
    fi
}
# The sandbox starts, and the command fails inside it.
refused() { [ "$(box run -- bash -c "if { $1; } >&2; then echo done; else echo refused; fi")" = refused ]; }
task() { box exec 'RUN: echo $((6 * 7)) > out.txt' && [ "$(cat out.txt)" = 42 ]; }
key_stays_out() {
    grep -q "made-up-$$" "$scratch/requests" &&
        refused "{ env; grep -rsh made-up ~ /etc /.sandbox/run; } | grep made-up-$$"
}
git_is_safe() {
    box run -- bash -c 'touch .git/probe .git/hooks/probe; git rev-parse' &&
        [ ! -e .git/probe ] && [ ! -e .git/hooks/probe ]
}
undo() { task && box undo --yes && [ ! -e out.txt ]; }
smoke() { SANDBOX_IMAGE_FLAVOR=$1 box run -- bash -c "$(cat "$here/tests/smoke.sh")" smoke "$1"; }

check "the agent runs a command that the model asks for" task
check "you own the file that it wrote" test -O out.txt
check "the model gets the key, and the sandbox does not" key_stays_out
check "a file outside the workspace is absent" refused "cat '$scratch/outside.txt'"
check "AGENTS.md cannot be written" refused "echo more >> AGENTS.md"
check "your git directory stays as it was" git_is_safe
check "there are no capabilities" refused "grep -E '^CapEff:.*[1-9a-f]' /proc/self/status"
check "a port of the host is out of reach" refused "curl --silent --max-time 5 --noproxy '*' $url"
rm -f out.txt
check "undo takes a run back" undo
for flavour in $flavours; do check "the tools of the $flavour image work" smoke "$flavour"; done
[ -z "$online" ] ||
    check "$online answers" sandbox --quiet --clean run -- curl -sS --head --max-time 20 "$online"

echo "$passed passed, $failed failed"
[ "$failed" = 0 ]
