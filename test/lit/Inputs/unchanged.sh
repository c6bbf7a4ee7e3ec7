#!/usr/bin/env bash
# usage: unchanged.sh FILE FLAG...
# Fails unless tilec-opt's flags leave FILE's kernels as they are, but for their list of properties.
set -euo pipefail
kernels() {
  tilec-opt "$@" | sed -E '/^module /d; s/tile.properties = \[[^]]*\](, )?//; s/, \}/}/; s/ attributes \{\}//'
}
before=$(kernels "$1")
after=$(kernels "$@")
[[ $before == *func.func* ]]
diff -u <(echo "$before") <(echo "$after")
