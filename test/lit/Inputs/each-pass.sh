#!/usr/bin/env bash
# usage: each-pass.sh SOURCE TARGET FOLDER [ARGUMENT]...
# Runs the pipeline one pass at a time through text, and checks the IR after each on the simulator.
set -euo pipefail
source=$1 target=$2 folder=$3
shift 3
mkdir -p "$folder"
last=$folder/start.mlir
tilec compile "$source" --target "$target" -o "$last"
passes=$(tilec-opt "$last" --tile-lower --dump-pass-pipeline 2>&1 >/dev/null | grep -o '[a-z-]*tile-[a-z-]*')
for pass in $passes; do
  tilec-opt "$last" "--$pass" --mlir-print-debuginfo -o "$folder/$pass.mlir"
  last=$folder/$pass.mlir
  tilec run "$last" "$@" --device sim --reference "$source" >/dev/null
  echo "$pass: ok"
done
