#!/usr/bin/env bash
# The LM-MCE paper's experiment, on the LDC's TIDigits or on a synthetic stand-in.
name=tidigits
# shellcheck source=recipes/common.sh
source "$(dirname "$0")/../common.sh"

if [[ $synthetic == true ]]; then
  corpus=${corpus:-$work/stand-in}
  [[ -d $corpus ]] || python3 "$root/scripts/synthesise.py" tidigits "$corpus"
  options+=(--set "report.note=Synthetic speech, not TIDigits: the published figures do not compare.")
fi
[[ -n $corpus || $stage -gt 0 ]] || die "the LDC sells TIDigits (LDC93S10). Give --corpus DIR, or --synthetic"
prepare tidigits
experiment tidigits-tables.toml papers
