#!/usr/bin/env bash
# CMU's AN4: connected letters, digits and commands.
name=an4
# shellcheck source=recipes/common.sh
source "$(dirname "$0")/../common.sh"

download https://github.com/cmusphinx/an4/archive/refs/heads/main.tar.gz
prepare sphinx
experiment an4.toml papers
echo
((stage > 0)) || cp "$(find "$corpus" -name an4.dic -print -quit)" "$work/an4.dic"
experiment an4-phones.toml phones --set "ml.lexicon=$work/an4.dic"
