# Runs on each Windows target. The parameters are declared in the .json beside
# this file, and again here. To fail, throw or exit with a code other than 0.
param([string] $Name)
$ErrorActionPreference = 'Stop'

# Print text, or one JSON object such as {"changed": true} for plans to use.
"Hello, $Name, from $([Environment]::MachineName)"
