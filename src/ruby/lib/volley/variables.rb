# frozen_string_literal: true

module Volley
  # Gives a Puppet scope the variables of a plan. Each stays in Volley until it is read, so a large
  # one that is not used costs nothing, and one that a dry run cannot know matters only if it is used.
  class Variables
    RESERVED = %w[facts trusted server_facts].freeze

    # Stands in a scope for a variable that has not been read yet.
    class Placeholder
      attr_reader :name

      def self.resolve(value)
        value.is_a?(self) ? value.value : value
      end

      def initialize(name, known)
        @name = name
        @known = known
      end

      def known?
        @known
      end

      def value
        defined?(@value) ? @value : @value = Volley.conversation.ask('variable', name)
      end
    end

    # Makes every way of reading a scope fetch the value behind a placeholder.
    module ScopeReading
      def lookupvar(*)
        Placeholder.resolve(super)
      end

      def to_hash(*)
        super.reject { |_, value| value.is_a?(Placeholder) && !value.known? }
             .transform_values { |value| Placeholder.resolve(value) }
      end
    end

    # An ERB template gets a copy of all the variables, and would take one that is not known for nil.
    module TemplateReading
      def result(string = nil)
        text = string || Puppet::FileSystem.read(@__file__, encoding: 'UTF-8')
        Variables.unknown.each { |unknown| unknown.value if text.match?(/@#{Regexp.escape(unknown.name)}\b/) }
        super
      end
    end

    Puppet::Parser::Scope.prepend(ScopeReading)
    Puppet::Parser::TemplateWrapper.prepend(TemplateReading)

    class << self
      # The placeholders of the variables whose values are not known.
      attr_accessor :unknown
    end
    self.unknown = []

    attr_reader :placeholders

    # Puts the variables into the scope's innermost table. `known` says, by name, whether each has a value.
    def initialize(scope, known)
      @table = scope.effective_symtable(false)
      @placeholders = (known.keys - RESERVED).map { |name| [name, Placeholder.new(name, known[name])] }.to_h
      @placeholders.each { |name, placeholder| @table[name] = placeholder }
      Variables.unknown = @placeholders.values.reject(&:known?)
      @names = @table.add_entries_to({}).keys
    end

    # Returns the variables that have been set since this was last called, encoded for Volley.
    def take_new
      assigned = @table.add_entries_to({}).reject { |name, _| @names.include?(name) }
      @names += assigned.keys
      assigned.transform_values { |value| RichData.encode(value) }
    end
  end
end
