# frozen_string_literal: true

require 'fileutils'
require 'puppet'
require 'rubygems/package'
require 'zlib'

# One piece of work for the target's Puppet. All of Puppet's own folders are inside the step's
# private one, so the agent's settings and state are neither read nor changed.
class PuppetWork
  ENVIRONMENT = :bolt_catalog
  # These stand for "no password" in /etc/shadow, and are too short to be secrets.
  LOCKED_PASSWORD = /\A[!*x]*\z/.freeze

  def initialize(folder, parameters)
    @folder = folder
    @modules = File.join(folder, 'modules')
    @parameters = parameters
  end

  # Returns the task's result.
  def run
    unpack_plugins
    configure
    in_environment do
      case @parameters.fetch('_task')
      when 'apply_helpers::custom_facts' then { 'changed' => false }.merge(facts.values)
      when 'apply_helpers::query_resources' then query
      else apply
      end
    end
  rescue StandardError, ScriptError => e
    { '_error' => { 'kind' => 'bolt/apply-error', 'msg' => "Puppet failed: #{e.message}" } }
  end

  private

  def unpack_plugins
    FileUtils.mkdir_p(@modules)
    Zlib::GzipReader.open(File.join(@folder, 'plugins.tar.gz')) do |archive|
      long_name = nil
      Gem::Package::TarReader.new(archive).each do |entry|
        # GNU tar puts a name of more than 100 bytes into an entry of its own.
        next long_name = entry.read.chomp("\0") if entry.header.typeflag == 'L'

        unpack(entry, long_name || entry.full_name)
        long_name = nil
      end
    end
  end

  def unpack(entry, name)
    path = File.join(@modules, name.dup.force_encoding(Encoding::UTF_8))
    FileUtils.mkdir_p(File.dirname(path))
    File.binwrite(path, entry.read, perm: entry.header.mode)
  end

  def configure
    folders = Puppet::Settings::REQUIRED_APP_SETTINGS.flat_map do |name|
      ["--#{name}", File.join(@folder, 'puppet', name.to_s)]
    end
    Puppet.initialize_settings(folders)
    FileUtils.mkdir_p(Puppet[:statedir])
    Puppet[:disable_i18n] = true
    Puppet[:default_file_terminus] = :file_server
    Puppet[:noop] = @parameters['_noop'] == true
    @parameters.fetch('settings', {}).each { |name, value| Puppet[name.to_sym] = value }
  end

  def in_environment(&block)
    path = [@modules, Puppet[:vendormoduledir]].select { |folder| File.directory?(folder.to_s) }
    @environment = Puppet::Node::Environment.create(ENVIRONMENT, path)
    @environment.each_plugin_directory { |folder| $LOAD_PATH << folder }
    Puppet.override(environments: Puppet::Environments::Static.new(@environment),
                    current_environment: @environment, rich_data: true) do
      Puppet.override(loaders: Puppet::Pops::Loaders.new(@environment), &block)
    end
  end

  def facts
    Puppet::Node::Facts.indirection.find(Puppet[:certname], environment: @environment)
  end

  def query
    resources = @parameters.fetch('resources').flat_map do |wanted|
      type, title = wanted.values_at('type', 'title')
      store = Puppet::Resource.indirection
      title ? store.find("#{type}/#{title}", environment: @environment) : store.search(type, environment: @environment)
    end
    result = { 'changed' => false, 'resources' => resources.map(&:to_data_hash) }
    secrets = secrets_in(resources)
    secrets.empty? ? result : result.merge('_sensitive' => secrets)
  end

  # Returns the values that Volley must keep out of its journal, such as users' password hashes.
  def secrets_in(resources)
    values = resources.flat_map do |resource|
      (resource.sensitive_parameters | [:password]).map { |name| resource[name] }
    end
    values.grep(String).grep_v(LOCKED_PASSWORD)
  end

  def apply
    catalog = read_catalog
    report = Puppet::Transaction::Report.new(catalog.version, ENVIRONMENT.to_s)
    begin
      catalog.apply(report: report)
    rescue StandardError => e
      # Some resources may have been applied by now, so the report must not be lost.
      report << Puppet::Util::Log.new(level: :err, message: e.message)
    end
    report.finalize_report
    { 'report' => report.to_data_hash }
  end

  def read_catalog
    text = @parameters.fetch('catalog')
    catalog = Puppet::Resource::Catalog.from_data_hash(JSON.parse(text, max_nesting: false))
    catalog.environment_instance = @environment
    # A resource's own `noop => false` would let it act during a dry run.
    catalog.resources.each { |resource| resource[:noop] = true unless resource[:noop].nil? } if Puppet[:noop]
    offer_facts_of_modules
    if text.include?('"Deferred"')
      Puppet::Pops::Evaluator::DeferredResolver.resolve_and_replace(facts, catalog, @environment)
    end
    catalog.to_ral
  end

  # Lets providers ask for the facts of modules. To resolve all facts would take another second.
  def offer_facts_of_modules
    require 'puppet/indirector/facts/facter'
    request = Puppet::Indirector::Request.new(:facts, :find, 'facts', nil, environment: @environment)
    Puppet::Node::Facts::Facter.setup_search_paths(request)
    Puppet::Node::Facts::Facter.setup_external_search_paths(request)
  end
end
