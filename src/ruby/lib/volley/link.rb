# frozen_string_literal: true

module Volley
  # A fork's socket to Volley, which carries one JSON value on each line.
  #
  # Volley closes the socket at a timeout or an interrupt, and so does its death. The fork then ends
  # at once, whatever it is doing, with the programs that it has started.
  class Link
    def initialize(socket)
      @socket = socket
      @socket.close_on_exec = true
      @socket.sync = true
      @lines = Queue.new
      Thread.new { watch }
      @socket.write("\n")
    end

    def receive
      JSON.parse(@lines.pop.force_encoding(Encoding::UTF_8), max_nesting: false)
    end

    def post(message)
      @socket.write("#{JSON.generate(message, max_nesting: false)}\n")
    end

    private

    def watch
      @socket.each_line { |line| @lines << line }
    ensure
      Process.kill('KILL', 0)
    end
  end
end
