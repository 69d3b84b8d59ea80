# frozen_string_literal: true

require 'puppet'

# Ends the commands that Puppet is running when the step is stopped. Puppet gives each command a
# session of its own, which Volley's signal to the step's session does not reach.
module Commands
  # Volley sends KILL five seconds after TERM, so the commands must have had theirs by then.
  GRACE_SECONDS = 3

  @running = []

  # Notes each command for as long as Puppet waits for it.
  module Tracking
    def execute(*)
      count = Commands.running.size
      super
    ensure
      Commands.running.slice!(count..-1)
    end

    def execute_posix(*)
      super.tap { |pid| Commands.running << pid }
    end
  end

  class << self
    attr_reader :running

    def end_with_this_process
      return if Gem.win_platform?

      Puppet::Util::Execution.singleton_class.prepend(Tracking)
      trap('TERM') do
        stop_all
        exit!(143)
      end
    end

    private

    def stop_all
      signal_all('TERM')
      (GRACE_SECONDS * 10).times { signal_all(0).empty? ? break : sleep(0.1) }
      signal_all('KILL')
    end

    # Signals each command's process group, and returns those that still exist.
    def signal_all(signal)
      running.select do |pid|
        reap(pid)
        Process.kill(signal, -pid)
      rescue SystemCallError
        false
      end
    end

    def reap(pid)
      Process.wait(pid, Process::WNOHANG)
    rescue Errno::ECHILD
      nil
    end
  end
end
