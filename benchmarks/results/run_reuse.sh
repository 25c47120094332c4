#!/bin/sh
# Runs what docs/reuse.md reports, most needed first, and skips what is finished. Arguments go to each sweep.
# It shares its folder, and so its teachers and controls, with run_thesis.sh.
set -eu
for sweep in reuse_pacing reuse reuse_teachers; do
    sb3-advice sweep "$sweep" --out "$(dirname "$0")/thesis" "$@"
done
