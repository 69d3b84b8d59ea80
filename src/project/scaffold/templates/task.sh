#!/bin/sh
# Runs on each target. The parameters are declared in the .json beside this file,
# and each arrives as $PT_ and its name. To fail, exit with a code other than 0.
set -eu

# Print text, or one JSON object such as {"changed": true} for plans to use.
printf 'Hello, %s, from %s\n' "${PT_name:?}" "$(uname -n)"
