# frozen_string_literal: true

require 'puppet'
require 'puppet/pops'

# The part of Bolt's Ruby API that the functions of modules use.
module Bolt
  VERSION = '5.6.0'

  # An error that a plan can catch.
  class Error < RuntimeError
    attr_reader :kind, :details, :issue_code
    # Volley's number for the error, if it comes from there.
    attr_accessor :volley_id

    def self.from_volley(data)
      error = new(data['msg'], data['kind'], Volley::RichData.decode(data['details']), data['issue_code'])
      error.volley_id = data['id']
      error
    end

    def initialize(msg, kind, details = nil, issue_code = nil)
      super(msg)
      @kind = kind
      @details = details || {}
      @issue_code = issue_code
    end

    def msg
      message
    end

    def to_h
      { 'kind' => kind, 'msg' => msg, 'details' => details, 'issue_code' => issue_code }.compact
    end

    def to_puppet_error
      Volley.type('Error').implementation_class.new(msg, kind, details, issue_code)
    end
  end

  class PlanFailure < Error; end

  # Stands for an object that lives in Volley, and asks there for each of its members.
  class Proxy
    include Puppet::Pops::Types::PuppetObject

    TYPES = %w[Target Result ApplyResult ResultSet ResourceInstance].freeze

    class << self
      # `name` is what the object is called, which saves a question for the commonest member.
      def for(type, handle, name)
        (TYPES.include?(type) ? Bolt.const_get(type) : Proxy).allocate.tap { |proxy| proxy.attach(handle, name) }
      end

      # Declares members that Puppet code and Ruby can both use.
      def members(*names)
        @members = names
        ruby_members(*names)
      end

      def ruby_members(*names)
        names.each { |name| define_method(name) { |*arguments| ask(name.to_s, *arguments) } }
      end

      def puppet_interface
        signatures = @members.map { |name| "'#{name}' => Callable[[0, default], Any]" }
        "functions => { #{(signatures + functions_with_blocks).join(', ')} }"
      end

      def functions_with_blocks
        []
      end

      def _pcore_type
        @_pcore_type ||= self == Proxy ? Puppet::Pops::Types::PAnyType::DEFAULT : Volley.type(name.split('::').last)
      end
    end

    def attach(handle, name)
      @conversation = Volley.conversation
      @handle = handle
      @name = name
    end

    def volley_handle
      return @handle if @conversation.equal?(Volley.conversation)

      raise ArgumentError, "a #{self.class} cannot be kept from one call of a function to the next"
    end

    def _pcore_type
      self.class._pcore_type
    end

    def _pcore_init_hash
      raise ArgumentError, "a catalog cannot hold a #{_pcore_type.name}; use one of its members, such as its name"
    end

    def to_s
      @name || ask('to_s')
    end
    alias inspect to_s

    def to_json(*options)
      (respond_to?(:to_data) ? to_data : to_s).to_json(*options)
    end

    def ==(other)
      other.instance_of?(self.class) && to_s == other.to_s
    end
    alias eql? ==

    def hash
      to_s.hash
    end

    private

    def ask(name, *arguments)
      Volley.conversation.ask('member', name, self, *arguments)
    end
  end

  # A target of the inventory.
  class Target < Proxy
    members :name, :safe_name, :uri, :target_alias, :host, :port, :user, :password, :protocol, :transport,
            :config, :transport_config, :facts, :vars, :features, :plugin_hooks, :resources
    ruby_members :resource, :set_var, :add_facts, :set_feature, :set_config
    alias options transport_config
    remove_method :name
    attr_reader :name

    def feature_set
      features.to_set
    end
  end

  # What one action did on one target.
  class Result < Proxy
    members :target, :value, :ok, :status, :error, :message, :action, :sensitive, :changed, :to_data, :[]
    alias ok? ok

    def self.new(target, error: nil, message: nil, value: nil, **)
      fields = (value || {}).merge({ '_error' => error, '_output' => message }.compact)
      Volley.conversation.ask('new', 'Result', target, fields)
    end

    def error_hash
      self['_error']
    end

    def object
      to_data['object']
    end
  end

  # What an apply block did on one target.
  class ApplyResult < Proxy
    members :target, :value, :ok, :status, :error, :message, :action, :report, :catalog, :changed, :to_data, :[]
    alias ok? ok

    def error_hash
      self['_error']
    end
  end

  # The results of one step.
  class ResultSet < Proxy
    include Enumerable
    include Puppet::Pops::Types::Iterable
    include Puppet::Pops::Types::IteratorProducer

    members :results, :count, :empty, :ok, :first, :find, :names, :targets, :ok_set, :error_set, :changed,
            :to_data, :[]
    alias ok? ok
    alias empty? empty
    alias length count
    alias size count
    alias to_a results

    def self.new(results)
      Volley.conversation.ask('new', 'ResultSet', results)
    end

    def self.functions_with_blocks
      ['filter_set => Callable[[Callable], Any]']
    end

    def each(&block)
      results.each(&block)
    end

    def iterator
      Puppet::Pops::Types::Iterable.on(results)
    end

    def unbounded?
      false
    end

    def filter_set(&block)
      ResultSet.new(results.select(&block))
    end

    def result_hash
      names.zip(results).to_h
    end
  end

  # A plan's record of one resource on a target.
  class ResourceInstance < Proxy
    members :target, :type, :title, :state, :desired_state, :events, :reference, :[]
    ruby_members :add_event, :set_state, :overwrite_state, :set_desired_state, :overwrite_desired_state
  end
end

# Modules require these files by name. The constants that they would define are all above.
%w[apply_result error resource_instance result result_set target version].each do |name|
  FileUtils.mkdir_p(File.join(__dir__, 'bolt'))
  FileUtils.touch(File.join(__dir__, 'bolt', "#{name}.rb"))
end
