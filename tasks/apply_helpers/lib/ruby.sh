# shellcheck shell=sh
# Finds the Ruby that has Puppet. VOLLEY_RUBY is the target's interpreter for .rb files, if the
# inventory names one, with each word on a line of its own.

# Runs the Ruby whose words are the lines of $ruby_command.
run_ruby() (
  set -f
  IFS='
'
  # shellcheck disable=SC2086
  exec $ruby_command "$@"
)

# Succeeds if $ruby_command can be started and can load Puppet.
ruby_has_puppet() {
  [ -n "$ruby_command" ] &&
    run_ruby -e 'exit Gem.find_files("puppet.rb").any?' </dev/null >/dev/null 2>&1
}

# Sets ruby_command, and fails if no Ruby has Puppet.
find_ruby() {
  ruby_command=${VOLLEY_RUBY:-}
  unset VOLLEY_RUBY
  ruby_has_puppet && return
  ruby_command=/opt/puppetlabs/puppet/bin/ruby
  [ -x "$ruby_command" ] && return
  # Distributions and gems install `puppet` as a Ruby script, whose first line names its Ruby.
  puppet_script=$(command -v puppet) || return
  IFS=' ' read -r ruby_command ruby_argument <"$puppet_script" || return
  ruby_command=${ruby_command#??}
  case $ruby_command in '' | */env) ruby_command=${ruby_argument##* } ;; esac
  case $ruby_command in *ruby*) command -v "$ruby_command" >/dev/null ;; *) false ;; esac
}
