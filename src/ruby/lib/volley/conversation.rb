# frozen_string_literal: true

require 'stringio'

module Volley
  # One compile or one call of a function, during which Ruby may ask Volley for what it needs.
  class Conversation
    # Unwinds Ruby's code when the plan jumps out of a block, or must stop. It is no StandardError,
    # so that a plain `rescue` lets it pass.
    class Unwind < Exception; end # rubocop:disable Lint/InheritException

    # The object that tells which variables Ruby has set, if Volley is to learn of them.
    attr_accessor :variables

    # Runs the block, and sends Volley its value or its error.
    def self.hold(link, &block)
      Volley.conversation = new(link)
      Volley.conversation.run(&block)
    ensure
      Volley.conversation = nil
    end

    def initialize(link)
      @link = link
      @printed = StringIO.new
      @lock = Mutex.new
    end

    def run
      $stdout = $stderr = @printed
      post('type' => 'return', 'value' => yield(self))
    rescue Exception => e # rubocop:disable Lint/RescueException
      self.variables = nil
      post(failure(e))
    end

    # Sends a request, and returns Volley's answer.
    def ask(type, name, *arguments)
      request = { 'type' => type, 'name' => name, 'arguments' => RichData.encode(arguments) }
      # A function may have threads of its own, and an answer must reach the one that asked.
      answer = @lock.synchronize do
        post(request)
        @link.receive
      end
      raise Unwind if answer['unwind']
      raise Bolt::Error.from_volley(answer['error']) if answer['error']

      RichData.decode(answer['value'])
    end

    def log(level, text)
      @link.post('type' => 'log', 'level' => level.to_s, 'text' => readable(text))
    end

    private

    def post(message)
      log(:notice, @printed.string.chomp) unless @printed.string.empty?
      @printed.string = +''
      assigned = variables&.take_new || {}
      @link.post(assigned.empty? ? message : message.merge('assigned' => assigned))
    end

    def failure(error)
      causes = [error]
      causes << causes.last.cause while causes.last.cause
      message = { 'type' => 'failure', 'text' => readable(error.message) }.merge(place_of(causes))
      own = causes.find { |cause| cause.is_a?(Bolt::Error) }
      own ? message.merge('error' => RichData.encode(own.to_puppet_error), 'id' => own.volley_id) : message
    rescue StandardError
      { 'type' => 'failure', 'text' => readable(error.message) }
    end

    # Returns where the error arose: in Puppet code if it says so, and otherwise in a module's Ruby.
    def place_of(causes)
      placed = causes.find { |cause| cause.respond_to?(:line) && cause.line.is_a?(Integer) && cause.file }
      return { 'file' => placed.file.to_s, 'line' => placed.line } if placed

      frame = causes.last.backtrace_locations&.find { |location| in_project?(location.path) }
      frame ? { 'file' => frame.path, 'line' => frame.lineno } : {}
    end

    def in_project?(path)
      path.start_with?(Volley.setup.dig('project', 'path'), *Volley.setup.fetch('modulepath'))
    end

    def readable(text)
      text.to_s.dup.force_encoding(Encoding::UTF_8).scrub
    end
  end
end
