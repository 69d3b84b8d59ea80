# frozen_string_literal: true

require 'puppet'
require 'puppet_pal'
require 'bolt'
require 'volley/boltlib'
require 'volley/compiler'
require 'volley/conversation'
require 'volley/functions'
require 'volley/link'
require 'volley/rich_data'
require 'volley/variables'

# Sets Puppet up for a project, for both the compiler and the functions.
module Volley
  # Puppet would otherwise take the defaults of the names from facts, and so run modules' facts here.
  SETTINGS = { certname: 'volley', srv_domain: 'volley', ca_name: 'volley', disable_i18n: true }.freeze

  # The project, as Puppet and modules expect Bolt to describe it.
  Project = Struct.new(:name, :path) do
    def load_as_module?
      !name.nil?
    end
  end

  class << self
    # The settings that Volley has sent, and the conversation that this process is having with it.
    attr_reader :setup
    attr_accessor :conversation

    def configure(setup, folder)
      @setup = setup
      configure_puppet(File.join(folder, 'puppet'))
      modules = File.join(folder, 'modules')
      Boltlib.write_modules(modules)
      @modulepath = [modules, *setup.fetch('modulepath'), Puppet[:vendormoduledir].to_s]
      @modulepath.select! { |path| File.directory?(path) }
    end

    # Runs in a fork, and has `role` answer Volley's requests on the socket.
    def serve(socket, role)
      Process.setpgid(0, 0)
      role.serve(Link.new(socket))
    end

    # Runs the block in an environment of the project's modules.
    def in_environment(name, facts, &block)
      project = Project.new(*setup.fetch('project').values_at('name', 'path'))
      Puppet.override(bolt_project: project) do
        Puppet::Pal.in_tmp_environment(name, modulepath: @modulepath, facts: facts, &block)
      end
    end

    # Returns the loader that sees the functions and types of all the modules.
    def loader
      Puppet.lookup(:loaders).private_environment_loader
    end

    # Returns the data type that has this name, or that this text describes.
    def type(text)
      Puppet::Pops::Types::TypeParser.singleton.parse(text, loader)
    end

    private

    def configure_puppet(folder)
      folders = Puppet::Settings::REQUIRED_APP_SETTINGS.flat_map { |name| ["--#{name}", File.join(folder, name.to_s)] }
      Puppet.initialize_settings(folders + %w[--certname volley])
      SETTINGS.each { |name, value| Puppet[name] = value }
      setup.slice('hiera_config', 'trusted_external_command').compact.each { |name, path| Puppet[name.to_sym] = path }
      Puppet::Util::Log.newdesttype(:volley) do
        define_method(:handle) { |entry| Volley.conversation&.log(entry.level, entry.to_s) }
      end
      Puppet::Util::Log.newdestination(:volley)
    end
  end
end
