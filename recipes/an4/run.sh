#!/usr/bin/env bash
# CMU's AN4: connected letters, digits and commands.
name=an4
# shellcheck source=recipes/common.sh
source "$(dirname "$0")/../common.sh"

download https://github.com/cmusphinx/an4/archive/refs/heads/main.tar.gz
prepare sphinx
experiment an4.toml papers

((stage > 0)) || find -L "$corpus" -name an4.dic -exec cp {} "$work/an4.dic" \; -quit
if [[ -f $work/an4.dic ]]; then
  echo
  experiment an4-phones.toml phones --set "ml.lexicon=$work/an4.dic"
else
  echo "The corpus has no an4.dic, so there is no phone system" >&2
fi
