# frozen_string_literal: true

# Asks Puppet about many pieces of code in one process, and prints its answers as JSON.
#   oracle.rb evaluate CODES.json   what each gives as the body of a function
#   oracle.rb validate CODES.json   whether `puppet parser validate --tasks` would accept each
require 'fileutils'
require 'json'
require 'puppet_pal'

mode = ARGV[0]
codes = JSON.parse(File.read(ARGV[1]))
FileUtils.mkdir_p('modules/cases/functions')
codes.each_with_index do |code, index|
  File.write("modules/cases/functions/n#{index}.pp", "function cases::n#{index}() {\n#{code}\n}\n")
end
Puppet.initialize_settings(%w[confdir codedir vardir].map { |it| "--#{it}=#{Dir.pwd}/#{it}" })
Puppet[:tasks] = true
Puppet[:strict_variables] = true
modulepath = ["#{Dir.pwd}/modules", "#{__dir__}/modules", '/usr/share/puppet/modules']

Puppet::Pal.in_tmp_environment('oracle', modulepath: modulepath, facts: {}) do |pal|
  pal.with_script_compiler do |puppet|
    answers = codes.each_with_index.map do |code, index|
      next puppet.parse_string(code) && { value: 'valid' } if mode == 'validate'

      shown = puppet.call_function('demo::show', puppet.call_function("cases::n#{index}"))
      { value: shown.dup.force_encoding('UTF-8').scrub }
    rescue StandardError, ScriptError => e
      { error: e.message.scrub }
    end
    puts JSON.generate(answers)
  end
end
