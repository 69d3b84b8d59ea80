# The worker that runs Puppet while the service puppet is stopped, and starts that again in any case.
# Gives Puppet's Code and Output, or else why the service was Unstopped; and what is Unrestored.

param([string] $Program, [string] $Words, [int] $Holder)

. Import-Library 'volley/services.ps1', 'puppet_agent/control.ps1', 'puppet_agent/puppet.ps1'

$run = @{}
try {
    try { Move-AgentService 'puppet' 'stopped' } catch { $run = @{ Unstopped = Get-Reason $_ } }
    if (-not $run['Unstopped']) {
        # The holder is a child of the service, and can outlive it for a moment.
        Wait-Process -Id $Holder -Timeout 10 -ErrorAction SilentlyContinue
        $run = Invoke-Puppet $Program $Words
    }
} finally {
    $run['Unrestored'] = [string] (Restore-AgentServices 'puppet')
}
$run
