# frozen_string_literal: true

module Volley
  # Compiles one target's catalog.
  class Compiler
    # Compiling this in the server loads the code that most catalogs need, once for all the forks.
    WARM_UP = {
      'name' => 'volley', 'facts' => {}, 'variables' => {}, 'file' => '/volley.pp', 'code' => <<~'PUPPET'
        $name_of = ['a'].map |String $item| { "${item}${lookup('volley', Any, 'first', '')}" }
        file { '/a': content => inline_epp('<%= 1 %>') } -> exec { '/a': } ~> notify { $name_of: }
        package { 'a': } -> service { 'a': }
      PUPPET
    }.freeze
    # A manifest's top scope has these, but a plan's variables of the same names are what users mean.
    OWN_VARIABLES = %w[name title].freeze

    # Puppet writes a hash that has the key `__ptype` as it is, and the target would make an object
    # of it. With a `Deferred`, one host's fact could then run a function on another.
    module HashEscaping
      def to_data(value)
        return super unless value.instance_of?(Hash) && value.key?('__ptype')

        { '__ptype' => 'Hash', '__pvalue' => value.flatten.map { |part| to_data(part) } }
      end
    end
    Puppet::Pops::Serialization::ToDataConverter.prepend(HashEscaping)

    class << self
      # Whether the catalog is being compiled for a dry run.
      attr_accessor :dry_run

      def serve(link)
        request = link.receive
        self.dry_run = request['dry_run']
        Conversation.hold(link) { new(request).compile }
      end

      def warm_up
        return if @is_warm

        @is_warm = true
        new(WARM_UP, warming_up: true).compile
        GC.start
      rescue StandardError, ScriptError
        # Whatever is wrong with the modules is reported for each target that meets it.
        nil
      end
    end

    def initialize(request, warming_up: false)
      @request = request
      @warming_up = warming_up
      @facts = RichData.decode(request.fetch('facts')).merge('bolt' => true)
    end

    # Returns the catalog as JSON text.
    def compile
      Puppet[:node_name_value] = @request.fetch('name')
      with_hiera do
        Volley.in_environment('bolt_catalog', @facts) do |pal|
          Puppet.lookup(:pal_current_node).trusted_data = trusted_data
          pal.with_catalog_compiler { |compiler| evaluate(compiler) }
        end
      end
    end

    private

    # The server must read none of the project's data, and so warms up without it.
    def with_hiera
      configured = Puppet[:hiera_config]
      Puppet[:hiera_config] = File.join(Puppet[:confdir], 'hiera.yaml') if @warming_up
      yield
    ensure
      Puppet[:hiera_config] = configured if @warming_up
    end

    def trusted_data
      name = @request.fetch('name')
      external = Puppet::TrustedExternal.retrieve(name) unless @warming_up
      Puppet::Context::TrustedInformation.new('local', name, {}, external || {}).to_h
    end

    def evaluate(compiler)
      Puppet[:strict] = :warning
      Puppet[:strict_variables] = false
      add_variables(Puppet.lookup(:global_scope))
      compiler.evaluate(compiler.parse_string(@request.fetch('code'), @request.fetch('file')))
      compiler.evaluate_ast_node
      compiler.compile_additions
      compiler.with_json_encoding(pretty: false, &:encode)
    end

    def add_variables(scope)
      hidden, visible = @request.fetch('variables').partition do |name, _|
        @facts.key?(name) || (scope.bound?(name) && !OWN_VARIABLES.include?(name))
      end
      (hidden.map(&:first) & @request.fetch('named', []) & @facts.keys).each do |name|
        Puppet.warning("$#{name} is the target's fact here, and not the variable of that name")
      end
      # Puppet looks a name such as $::batch up in a table of its own.
      scope.compiler.qualified_variables.merge!(Variables.new(scope, visible.to_h).placeholders)
    end
  end
end
