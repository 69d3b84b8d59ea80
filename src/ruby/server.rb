# frozen_string_literal: true

# The one Ruby process that Volley starts on the workstation. It loads Puppet, and then forks for
# each socket that Volley passes to it. It never sees a plan's data itself, so none can pass from
# one fork to another. It ends when Volley closes its input, however Volley has ended.
#
# SETUP is the first line of that input. docs/internals/ruby.md describes the protocol.

require 'fcntl'
require 'fileutils'
require 'socket'
require 'tmpdir'

control = UNIXSocket.for_fd($stdin.fcntl(Fcntl::F_DUPFD, 3))
control.close_on_exec = true
$stdin.reopen(File::NULL)

Dir.mktmpdir('volley-ruby-') do |folder|
  SETUP.fetch('files').each do |name, text|
    path = File.join(folder, 'lib', name)
    FileUtils.mkdir_p(File.dirname(path))
    File.write(path, text)
  end
  $LOAD_PATH.unshift(File.join(folder, 'lib'))
  require 'volley'

  Volley.configure(SETUP, folder)
  control.puts(JSON.generate('puppet' => Puppet.version))
  $stderr.reopen(File::NULL)
  Volley::Compiler.warm_up if SETUP.fetch('will_compile')

  loop do
    role, _, _, rights = control.recvmsg(1, scm_rights: true)
    break unless rights

    socket = rights.unix_rights.first
    Volley::Compiler.warm_up if role == 'c'
    child = fork do
      control.close
      Volley.serve(socket, role == 'c' ? Volley::Compiler : Volley::Functions)
    ensure
      exit!(0)
    end
    Process.detach(child)
    socket.close
  end
end
exit!(0)
