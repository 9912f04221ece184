#!/usr/bin/env bash
# Prepares one machine of a cluster: Python 3.11, the versions in requirements.lock, and the shell's environment.
set -eo pipefail
cd ~/.raymt
. ./settings.sh

if [[ -z "$RAYMT_STORAGE" || "$RAYMT_STORAGE" == *EDIT* ]]; then
    echo "Set RAYMT_STORAGE in the cluster's config, then run 'ray up' again." >&2
    exit 1
fi

hook='[ ! -f ~/.raymt/settings.sh ] || . ~/.raymt/source/jobs/cluster/environment.sh'
grep -qsxF "$hook" ~/.bashrc || printf '\n%s\n' "$hook" >>~/.bashrc

[[ -z "$RAYMT_VENV" ]] || exit 0  # The user looks after that environment.

if [[ ! -x venv/bin/pip ]]; then
    if command -v python3.11 >/dev/null; then
        python3.11 -m venv --clear venv
    else
        python3 -m pip install --quiet --upgrade --target uv uv==0.13.8
        uv/bin/uv venv --clear --seed --python 3.11 venv
    fi
fi
venv/bin/pip install --quiet --no-deps --requirement source/jobs/cluster/requirements.lock
venv/bin/pip install --quiet --no-deps --no-build-isolation --editable ./source
