plan demo::stamp() {
  $now = Timestamp()
  parallelize([1, 2]) |$number| { run_command("echo ${number} ${now}", 'lb') }
  write_file('text', 'written', 'lb')
  wait_until_available('lb')
}
