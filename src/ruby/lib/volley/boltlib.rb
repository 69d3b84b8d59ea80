# frozen_string_literal: true

module Volley
  # The data types and the functions that Bolt adds to Puppet's, as far as an apply block can use them.
  module Boltlib
    ALIASES = {
      'TargetSpec' => 'Variant[String[1], Target, Result, ApplyResult, ResultSet, Array[Boltlib::TargetSpec]]',
      'PlanResult' => 'Variant[Boolean, Numeric, String, Undef, Error, Result, ApplyResult, ResultSet, Target, ' \
                      'Array[Boltlib::PlanResult], Hash[String, Boltlib::PlanResult]]'
    }.freeze

    # Volley carries these out.
    CALLED_BACK = %w[facts vars resource puppetdb_fact puppetdb_query].freeze

    # These use the workstation.
    FUNCTIONS = {
      'dir::children' => ->(folder) { Dir.children(find_folder(folder)).sort },
      'file::delete' => ->(path) { change_file { File.delete(path) } },
      'file::exists' => ->(file) { File.exist?(locate(file)) },
      'file::join' => ->(*parts) { File.join(parts) },
      'file::read' => ->(file) { File.read(locate(file)) },
      'file::readable' => ->(file) { File.readable?(locate(file)) },
      'file::write' => ->(path, content) { change_file { File.write(path, content) } },
      'system::env' => ->(name) { ENV.fetch(name, nil) }
    }.freeze

    class << self
      # Writes the modules from which Puppet's loaders take the types and the functions.
      def write_modules(folder)
        files = ALIASES.map { |name, type| ["boltlib/types/#{name.downcase}.pp", "type Boltlib::#{name} = #{type}"] }
        files += Bolt::Proxy::TYPES.map { |name| type_file(name) }
        files += (CALLED_BACK + FUNCTIONS.keys).map { |name| function_file(name) }
        files.each do |name, text|
          path = File.join(folder, name)
          FileUtils.mkdir_p(File.dirname(path))
          File.write(path, text)
        end
      end

      def call(name, arguments)
        return Volley.conversation.ask('call', name, *arguments) if CALLED_BACK.include?(name)

        FUNCTIONS.fetch(name).call(*arguments)
      end

      private

      def type_file(name)
        ["boltlib/lib/puppet/datatypes/#{name.downcase}.rb", <<~RUBY]
          Puppet::DataTypes.create_type('#{name}') do
            interface Bolt::#{name}.puppet_interface
            implementation_class Bolt::#{name}
          end
        RUBY
      end

      def function_file(name)
        owner = name.include?('::') ? name.split('::').first : 'boltlib'
        ["#{owner}/lib/puppet/functions/#{name.gsub('::', '/')}.rb", <<~RUBY]
          Puppet::Functions.create_function(:'#{name}') do
            dispatch(:run) { repeated_param 'Any', :arguments }
            define_method(:run) { |*arguments| Volley::Boltlib.call('#{name}', arguments) }
          end
        RUBY
      end

      # Returns the path of a file that is named as a plan names it: from the working directory, or
      # as MODULE/PATH, MODULE/files/PATH or MODULE/scripts/PATH.
      def locate(reference)
        name, path = reference.split('/', 2)
        root = module_root(name) if path
        return reference if root.nil? || File.exist?(reference)

        candidates = [File.join(root, 'files', path)]
        candidates << File.join(root, path) if path.start_with?('files/', 'scripts/')
        candidates.find { |candidate| File.exist?(candidate) } || reference
      end

      def find_folder(reference)
        name, path = reference.split('/', 2)
        found = locate(reference)
        File.directory?(found) || module_root(name).nil? ? found : File.join(module_root(name), path.to_s)
      end

      def module_root(name)
        Puppet.lookup(:current_environment).module(name)&.path
      end

      def change_file
        yield unless Compiler.dry_run
        nil
      end
    end
  end
end
