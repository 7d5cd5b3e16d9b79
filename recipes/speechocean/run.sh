#!/usr/bin/env bash
# speechocean762 (openslr.org/101): read sentences, for phone models and a bigram.
name=speechocean
# shellcheck source=recipes/common.sh
source "$(dirname "$0")/../common.sh"

if ((stage == 0)); then
  [[ -n $corpus ]] || die "give --corpus DIR, the folder that holds train/ and WAVE/"
  lexicon=$corpus/resource/lexicon.txt
  [[ -f $lexicon ]] || lexicon=$corpus/lexicon.txt
  [[ -f $lexicon ]] || die "$corpus has no lexicon.txt"
  prepare speechocean
  cp "$lexicon" "$work/lexicon.txt"
fi
experiment speechocean.toml phones --set "ml.lexicon=$work/lexicon.txt"
