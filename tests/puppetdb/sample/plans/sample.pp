plan demo::sample() {
  $rows = puppetdb_query('nodes[certname] {}')
  puppetdb_query('resources {}')
  $id = puppetdb_command('deactivate_node', 3, { certname => 'web1' }, 'gone')
  unless file::exists('./log') { fail_plan('the first attempt ends here') }
  return [$rows, $id]
}
