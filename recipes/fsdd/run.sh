#!/usr/bin/env bash
# The Free Spoken Digit Dataset: its published split, then each speaker left out in turn.
name=fsdd
# shellcheck source=recipes/common.sh
source "$(dirname "$0")/../common.sh"

download https://github.com/Jakobovski/free-spoken-digit-dataset/archive/refs/heads/master.tar.gz
prepare fsdd
experiment fsdd.toml papers --set ml.mixtures=8 # known speakers reward a larger model
echo
experiment fsdd.toml left-out --set data.folds=6
