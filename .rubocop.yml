# Puppet 6 brings Ruby 2.5, and the shipped scripts must run there.
AllCops:
  TargetRubyVersion: 2.5
  NewCops: disable
  SuggestExtensions: false

Layout/LineLength:
  Max: 120

# These count lines and branches. Code is split when it gains a second job, and not for its length.
Metrics:
  Enabled: false

# Volley finds the libraries of a built-in task by their whole file names in its scripts.
Style/RedundantFileExtensionInRequire:
  Exclude: [tasks/**/*.rb]
