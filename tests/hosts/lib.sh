# shellcheck shell=bash
# Shared by the jobs that ci/hosts runs in its guests, as root, in a copy of the tree.
set -euo pipefail

as_user() { setpriv --reuid 1000 --regid 1000 --clear-groups "$@"; }

# expect_refusal PHRASE: doctor exits with 4, says the phrase, and doesn't blame user namespaces.
expect_refusal() {
    local said status=0
    said=$(glovebox doctor 2>&1) || status=$?
    echo "$said"
    [[ $status = 4 && $said == *"$1"* && $said != *"user namespaces"* ]]
}
