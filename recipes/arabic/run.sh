#!/usr/bin/env bash
# Arabic Speech Commands: the papers' systems and then every criterion, in folds over speakers.
name=arabic
# shellcheck source=recipes/common.sh
source "$(dirname "$0")/../common.sh"

download https://github.com/abdulkaderghandoura/arabic-speech-commands-dataset/archive/HEAD.tar.gz
prepare arabic
experiment arabic.toml papers
echo
experiment arabic-criteria.toml criteria
