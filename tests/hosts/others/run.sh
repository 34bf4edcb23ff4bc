#!/bin/sh
# Runs the real dsh, opencode and Gemini CLI against a scripted model, straight after `waitfold setup`.
# usage: run.sh WAITFOLD [OPTION...]     The options go to `node --test`, such as --test-name-pattern=dsh.
# Needs Linux, Node 24, unshare and ip. The pinned hosts are installed in $HOSTS, by default target/hosts/others.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
binary=$(realpath -e "${1:?usage: run.sh WAITFOLD [OPTION...]}")
shift
hosts=$(realpath -m "${HOSTS:-$here/../../../target/hosts/others}")
node -e 'process.exit(parseInt(process.versions.node) < 24 ? 1 : 0)' || { echo "the hosts need Node 24" >&2; exit 2; }

if ! cmp -s "$here/package-lock.json" "$hosts/installed.json"; then
  mkdir -p "$hosts"
  cp "$here/package.json" "$here/package-lock.json" "$hosts"
  # npm does not finish resolving dsh's peers, so package.json lists them.
  (cd "$hosts" && npm ci --legacy-peer-deps --no-audit --no-fund && cp package-lock.json installed.json)
fi

# Only loopback is reachable, and no process outlives the suite.
exec unshare --map-root-user --net --pid --mount-proc --kill-child env -i WAITFOLD="$binary" \
  PATH="$hosts/node_modules/.bin:$(dirname "$(command -v node)"):/usr/bin:/bin:/usr/sbin:/sbin" \
  sh -c 'ip link set lo up && node --test --test-concurrency=1 --test-reporter=spec "$@"' sh "$@" "$here"/*.test.mjs
