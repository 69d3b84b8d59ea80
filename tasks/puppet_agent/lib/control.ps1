# Stops and starts the agent's services, in a task or in a worker. Needs services.ps1.

$ControlSeconds = 120

# Brings a service to `running` or `stopped`, and throws if it cannot. A service takes no order while
# it is starting or stopping, so that is waited out.
function Move-AgentService([string] $Service, [string] $State) {
    $clock = [Diagnostics.Stopwatch]::StartNew()
    $ordered = $false
    while (($found = Get-ServiceState $Service).State -ne $State) {
        if ($found.State -eq 'missing') { return }
        if ($found.State -eq 'unknown' -or $clock.Elapsed.TotalSeconds -ge $ControlSeconds -or ($ordered -and $found.State -eq 'stopped')) {
            throw "it is $($found.State) ($($found.Detail))"
        }
        if ($ordered -or $found.Detail -like '*Pending') {
            Start-Sleep -Milliseconds 200
            continue
        }
        $controller = [ServiceProcess.ServiceController]::new($Service)
        try {
            if ($State -eq 'running') { $controller.Start() } else { $controller.Stop() }
        } finally {
            $controller.Dispose()
        }
        $ordered = $true
    }
}

# Tries every one, and gives a phrase for each that does not run.
function Restore-AgentServices([string[]] $Services) {
    foreach ($service in $Services) {
        try { Move-AgentService $service 'running' } catch { "could not start ${service}: $(Get-Reason $_)" }
    }
}
