# What the worker does around msiexec, under the transaction's mutex: it stops the agent's services,
# gives them their start types back and starts them again whatever happens, and keeps the record.

param([hashtable] $Settings, [scriptblock] $Install)

. Import-Library 'volley/services.ps1', 'puppet_agent/control.ps1', 'puppet_agent/record.ps1', 'puppet_agent/startup.ps1'

$record = @{ Id = $Settings.Id; From = $Settings.From; Stopped = @(); Done = $false; Code = $null; Trouble = @() }
# The start type of puppet is not put back if the request has chosen one.
$record.Startup = @(Get-Startup @(if (-not $Settings.StopService -and -not $Settings.IsModeGiven) { 'puppet' }; 'pxp-agent'))
$record.RememberedMode = if (-not $Settings.IsModeGiven) { Read-RememberedMode } else { $null }
$result = $null
try {
    Write-Upgrade $record
    foreach ($service in 'puppet', 'pxp-agent') {
        $state = (Get-ServiceState $service).State
        if (-not $Settings.RestartServices -or 'stopped', 'missing' -contains $state) { continue }
        # The debt is recorded first, in case this process is killed.
        if ($state -ne 'stopping') { $record.Stopped += $service }
        Write-Upgrade $record
        try { Move-AgentService $service 'stopped' } catch {
            $record.Trouble += "could not stop ${service}: $(Get-Reason $_)"
            throw
        }
    }
    $result = & $Install
    $record.Code = $result['Code']

    if ($result['Succeeded'] -and $Settings.StopService -and (Get-ServiceState 'puppet').State -ne 'missing') {
        $record.Stopped = @($record.Stopped -ne 'puppet')
        try {
            Set-StartType 'puppet' 'Disabled'
            Move-AgentService 'puppet' 'stopped'
        } catch {
            $record.Trouble += "could not stop and disable puppet: $(Get-Reason $_)"
        }
    }
} finally {
    $record.Trouble += @(Restore-Startup $record)
    $record.Trouble += @(Restore-AgentServices $record.Stopped)
    $record.Done = $true
    Write-Upgrade $record
}
$result
