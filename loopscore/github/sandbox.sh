#!/bin/bash
# Gets bubblewrap working on one of GitHub's Ubuntu runners, or installs it in a job's container.
set -euo pipefail
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }
if ! command -v bwrap >/dev/null; then
    install=(as_root apt-get install -qq --no-install-recommends bubblewrap)
    "${install[@]}" || { as_root apt-get update -qq && "${install[@]}"; }
fi
# From Ubuntu 24.04 on, AppArmor denies it the user namespace that it needs.
if [ -e /proc/sys/kernel/apparmor_restrict_unprivileged_userns ]; then
    as_root sysctl -qw kernel.apparmor_restrict_unprivileged_userns=0
fi
