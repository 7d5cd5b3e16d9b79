#!/usr/bin/env bash
# The English model, `en`. docs/english.md says what --corpus DIR must hold.
name=english
# shellcheck source=recipes/common.sh
source "$(dirname "$0")/../common.sh"

if ((stage == 0)); then
  [[ -n $corpus ]] || die "give --corpus DIR, the folder that docs/english.md describes"
  for part in librispeech speechocean common-voice an4 esc-10 cmudict.dict; do
    [[ -e $corpus/$part ]] || die "$corpus has no $part"
  done
  python3 "$root/recipes/english/lists.py" "$corpus" "$work/data"
  # The schwa gets a phone of its own, or "up" would be learnt from "upon" and "appear".
  sed 's/AH0/AX/g' "$corpus/cmudict.dict" >"$work/lexicon.txt"
fi

experiment english.toml exp --set "ml.lexicon=$work/lexicon.txt" \
  --set "data.background=$work/data/noise"
((stop_stage < 4)) ||
  python3 "$root/recipes/english/publish.py" "$work/exp" "$work/data/train" "$work/model.npz"
