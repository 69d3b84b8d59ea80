# frozen_string_literal: true

module Volley
  # Calls the Ruby functions of modules for a plan, one after another.
  class Functions
    TYPE_ALIASES = "type TargetSpec = Boltlib::TargetSpec\ntype PlanResult = Boltlib::PlanResult"

    # Hands a call that Ruby makes back to Volley, unless Ruby can carry it out by itself.
    module CallingBack
      def internal_call_function(scope, name, arguments, &block)
        Functions.volleys?(name) ? Functions.call_back(name, arguments, &block) : super
      end
    end

    # Does the same for functions that use Puppet's legacy API.
    module LegacyCallingBack
      def call_function(name, arguments, &block)
        Functions.volleys?(name) ? Functions.call_back(name, arguments, &block) : super
      end
    end

    # The part of Bolt's inventory that functions commonly use.
    module Inventory
      %w[get_target get_targets].each do |name|
        define_singleton_method(name) { |targets| Volley.conversation.ask('call', name, targets) }
      end
    end

    class << self
      def serve(link)
        Puppet::Pops::Functions::Function.prepend(CallingBack)
        Puppet::Parser::Scope.prepend(LegacyCallingBack)
        Volley.in_environment('bolt', {}) do |pal|
          pal.with_script_compiler(set_local_facts: true) do |compiler|
            compiler.evaluate_string(TYPE_ALIASES)
            Puppet.override(bolt_inventory: Inventory) { loop { new(compiler, link.receive).answer(link) } }
          end
        end
      end

      # Returns whether the function is one of a plan's own, or is written in the Puppet language,
      # and so may act; or whether only Volley has it, as when stdlib is not installed.
      def volleys?(name)
        name = name.to_s
        module_name, *path = name.split('::')
        owner = Puppet.lookup(:current_environment).module(module_name) if path.any?
        Volley.setup.fetch('plan_functions').include?(name) ||
          (owner && File.file?("#{File.join(owner.path, 'functions', *path)}.pp")) ||
          Volley.loader.load(:function, name).nil?
      end

      def call_back(name, arguments)
        return Volley.conversation.ask('call', name.to_s, *arguments) unless block_given?
        return yield if name.to_s == 'without_default_logging'

        raise ArgumentError, "Volley cannot give a Ruby block to #{name}; call that from the plan"
      end
    end

    def initialize(compiler, request)
      @compiler = compiler
      @request = request
    end

    def answer(link)
      scope = Puppet.lookup(:global_scope)
      scope.with_guarded_scope do
        scope.new_ephemeral(true)
        Conversation.hold(link) do |conversation|
          conversation.variables = Variables.new(scope, @request.fetch('variables'))
          RichData.encode(call(scope))
        end
      end
    end

    private

    def call(scope)
      name = @request.fetch('name')
      function = Volley.loader.load(:function, name)
      raise ArgumentError, "Puppet cannot load #{name}; check the name inside its file" unless function

      function.call(scope, *RichData.decode(@request.fetch('arguments')), &plan_block)
    end

    # Returns a block that runs the plan's lambda, if the call has one. Puppet chooses among a
    # function's signatures by the block's parameters, so it has those of the lambda.
    def plan_block
      kinds = @request.fetch('block') or return
      conversation = Volley.conversation
      block = proc { |*arguments| conversation.ask('yield', '', *arguments) }
      block.define_singleton_method(:parameters) { kinds.map { |kind| [kind.to_sym, :argument] } }
      block.define_singleton_method(:parameter_count) { kinds.size }
      block.define_singleton_method(:arity) { kinds.all?('req') ? kinds.size : -kinds.count('req') - 1 }
      block
    end
  end
end
