# The task `puppet_agent::version`.

param(
    [bool] $_noop,
    [Parameter(Mandatory = $true)] [string] $_installdir
)

. (Join-Path $_installdir 'volley/tasks/lib/task.ps1')

Invoke-Task 'puppet_agent/home.ps1' {
    $Task.Fields = [ordered]@{ version = $null; source = $null }
    $found = Read-AgentVersion
    if (-not $found) { return 'no agent is installed' }
    $Task.Fields = [ordered]@{ version = $found; source = Get-AgentFile 'VERSION' }
    "the agent is at version $found"
}
