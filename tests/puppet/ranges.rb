# frozen_string_literal: true

# Asks semantic_puppet which versions each range admits, and prints its answers as JSON.
#   ranges.rb TABLE.json    where the table is {"ranges": [...], "versions": [...]}
# An answer has a 0 or a 1 for each version, or is "refused" or "crashed".
require 'json'
require 'semantic_puppet'

table = JSON.parse(File.read(ARGV[0]))
versions = table['versions'].map { |text| SemanticPuppet::Version.parse(text) }
answers = table['ranges'].map do |text|
  range = SemanticPuppet::VersionRange.parse(text)
  versions.map { |version| range.include?(version) ? 1 : 0 }.join
rescue ArgumentError
  'refused'
rescue NameError
  'crashed'
end
puts JSON.generate(answers)
