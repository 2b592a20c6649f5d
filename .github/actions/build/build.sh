#!/usr/bin/env bash
# The commands of action.yml. A failed build still gets its report, and is not published.
set -euo pipefail

export KJIT_CACHE_DIR=$RUNNER_TEMP/kjit-cache
[[ -z $INPUT_REMOTE ]] || export KJIT_REMOTE=$INPUT_REMOTE
[[ $GITHUB_EVENT_NAME != pull_request* ]] || export KJIT_REMOTE_READ_ONLY=1
read -rd '' -a options <<<"$INPUT_OPTIONS" || true
# shellcheck disable=SC2206  # the globs are meant to expand
specs=($INPUT_SPECS)
kjit() { command "$INPUT_KJIT" "$1" --out "$INPUT_OUT" "${@:2}"; }

status=0
kjit build "${specs[@]}" --arch "$INPUT_ARCH" --keep-going --prune "${options[@]}" || status=$?
# Above 1, nothing was tried.
((status <= 1)) || exit "$status"
kjit status --html "$INPUT_OUT/report.html" >/dev/null
kjit status --markdown >>"$GITHUB_STEP_SUMMARY"
((status == 0)) || exit "$status"

if [[ -n $INPUT_PUBLISH ]]; then
  kjit publish "$INPUT_PUBLISH" --also "$INPUT_OUT/report.html" --also "$INPUT_OUT/status.json"
fi
sum=$(sha256sum <"$INPUT_OUT/aot/checksums.txt")
echo "sha256=${sum%% *}" >>"$GITHUB_OUTPUT"
