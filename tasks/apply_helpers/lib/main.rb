# frozen_string_literal: true

# Runs on a target, and has its Puppet gather facts, query resources or apply a catalog. The
# parameters come on standard input, and the result is one JSON object on standard output.

# Modules print, so the result gets a descriptor of its own.
RESULT_STREAM = $stdout.dup
$stdout.reopen($stderr)

require 'json'
require_relative '../../../apply_helpers/tasks/lib/commands.rb'
require_relative '../../../apply_helpers/tasks/lib/puppet_work.rb'

# Returns the value as data that JSON can hold. A command's output need not be valid UTF-8, and a
# result that could not be written would be lost after the work was done.
def plain_data(value)
  case value
  when Hash then value.map { |key, item| [plain_data(key).to_s, plain_data(item)] }.to_h
  when Array then value.map { |item| plain_data(item) }
  when nil, true, false, Integer then value
  when Float then value.finite? ? value : value.to_s
  else value.to_s.dup.force_encoding(Encoding::UTF_8).scrub
  end
end

parameters = JSON.parse($stdin.read.delete_prefix("\uFEFF"), max_nesting: false)
$stdin.reopen(File::NULL)
Commands.end_with_this_process
result = PuppetWork.new(File.expand_path('../../..', __dir__), parameters).run
RESULT_STREAM.puts(JSON.generate(plain_data(result), ascii_only: true, max_nesting: false))
RESULT_STREAM.flush
