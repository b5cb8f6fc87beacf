#!/bin/sh
# Shows vetto in a throwaway project and home, which are deleted at the end. A script plays the agent.
# It builds vetto first, unless VETTO names a binary. With no terminal, it uses `vetto run`.
set -eu

if [ -z "${VETTO-}" ]; then
    cd "$(dirname "$0")/.."
    cargo build --release --locked
    VETTO=${CARGO_TARGET_DIR:-target}/release/vetto
fi
VETTO=$(realpath "$(command -v "$VETTO")")

HOME=$(mktemp -d)
trap 'rm -rf "$HOME"' EXIT
export VETTO_HOME="$HOME/.vetto"
mkdir "$HOME/shop" "$HOME/.ssh" "$HOME/specs"
cd "$HOME/shop"
echo 'a made-up key' >"$HOME/.ssh/id_rsa"
echo 'Orders over 50 ship free.' >"$HOME/specs/shipping.md"
echo 'shipping = 5' >prices.toml
echo .env >.gitignore
cat >agent <<'AGENT'
show() {
    printf '\n\033[1m$ %s\033[0m\n' "$1"
    eval "$1"
}
show 'sed -i s/5/4/ prices.toml'
show 'git commit -qam "Lower the price of shipping"'
show 'git clean -f'
show 'tail -n 2 .env'
show 'cat ~/.ssh/id_rsa'
if [ -t 1 ]; then
    printf '\n\033[36m%s\n%s\033[0m\n' 'The next command needs a file from outside the project.' \
        'Press Ctrl-\ and then y to allow it, or n to refuse.'
    show 'cat ~/specs/shipping.md'
    printf '\n\033[36m%s\n%s\033[0m\n' 'Step 3 deleted notes.md, which was not in git. To bring it back,' \
        'select that step with the arrow keys and press u. Press q to leave.'
fi
AGENT
git init -q -b main
git config user.name Demo
git config user.email demo@example.com
git add .
git commit -qm 'Open the shop'
echo 'A week of notes, not in git.' >notes.md
printf 'SHOP_NAME=Acme\nPAYMENT_API_KEY=%s\n' "$(od -An -N16 -tx1 /dev/urandom | tr -dc 0-9a-f)" >.env

if [ -t 0 ] && [ -t 1 ]; then
    "$VETTO" tui --hold --on-hangup end "$@" -- sh agent || true
else
    "$VETTO" run "$@" -- sh agent
fi

if [ ! -e notes.md ]; then
    printf '\n$ vetto undo --step 3\n'
    "$VETTO" undo --step 3
fi
printf '\n$ cat notes.md\n'
cat notes.md
