# Carries out the actions that ensure.ps1 has chosen, and waits for each to take effect.

# How long a service must stay up to count as running.
$SteadySeconds = 1
$LingerSeconds = 10

function Invoke-Actions([hashtable] $Want, [hashtable] $Found, [hashtable] $Change) {
    Assert-ValidConfiguration $Want
    $Want.Clock = [Diagnostics.Stopwatch]::StartNew()
    foreach ($action in $Change.Actions) {
        if ($action -like '*able') { Switch-StartType $Want $Found.Id $action } else { Invoke-Move $Want $Found.Id $action $Change.Dependents }
    }
    if ($action -like '*start' -and ($changed = Get-ChangedPath $Want (Get-Found $Want))) {
        Add-Warning "$changed is newer than this start, so the next run restarts $($Want.Name) again; if the service writes it, do not watch it"
    }
}

function Add-Action([string] $Action) {
    $Task.Changed = $true
    if ($Task.Fields['actions'] -notcontains $Action) { $Task.Fields['actions'] += $Action }
}

function Switch-StartType([hashtable] $Want, [string] $Service, [string] $Action) {
    $refusal = Send-Order $Service $Action
    $found = Get-Found $Want
    if ($found.Enabled -eq ($Action -eq 'enable')) { return Add-Action $Action }
    if ($refusal) { Stop-OrderRefused $found $Action $refusal }
    Stop-WithLog 'verify-failed' $found ("windows reported success when asked to $Action $($Want.Name), but it is not ${Action}d. " +
        'Look at how it is set to start at boot.')
}

function Invoke-Move([hashtable] $Want, [string] $Service, [string] $Action, [string[]] $Dependents) {
    $down = [Collections.Generic.List[string]]::new()
    try {
        foreach ($dependent in $Dependents) {
            Wait-Stopped $Want $dependent $Action
            $down.Insert(0, $dependent)
        }
        if ($Action -ne 'start') { Wait-Stopped $Want $Service $Action }
        if ($Action -ne 'stop') {
            Wait-Running $Want $Service $Action
            while ($down.Count -gt 0) {
                Wait-Running $Want $down[0] $Action
                $down.RemoveAt(0)
            }
        }
        $down.Clear()
    } finally {
        if ($down.Count -gt 0) { Add-Warning "these depend on $($Want.Name), and have been left stopped: $($down -join ', ')" }
        $found = Read-Service $Service
        if ($found.State -ne 'unknown') { $Task.Fields['status'] = $found.State }
    }
}

# Windows takes no order for a service that is starting or stopping, so that is waited out.
function Wait-Stopped([hashtable] $Want, [string] $Service, [string] $Action) {
    $process = Get-ServiceProcess $Service
    while (($found = Read-Service $Service).State -notin 'stopped', 'missing') {
        if ('Running', 'Paused' -contains $found.Detail) { Send-Move $found 'stop' $Action }
        Wait-Briefly $Want $Service $Action
    }
    if ($Action -eq 'stop') { Add-Action $Action }
    # It says that it has stopped before its process has let go of its files and ports.
    $clock = [Diagnostics.Stopwatch]::StartNew()
    while ($process -and $process.IsOwn -and $clock.Elapsed.TotalSeconds -lt $LingerSeconds -and (Get-ProcessStart $process)) {
        Start-Sleep -Milliseconds 200
    }
}

function Wait-Running([hashtable] $Want, [string] $Service, [string] $Action) {
    $sentAt = $null
    while (($found = Read-Service $Service).State -ne 'running') {
        if ($sentAt -and 'stopped', 'missing' -contains $found.State) { Stop-Died $found $Action }
        if ($found.State -eq 'stopped') {
            Start-Sleep -Milliseconds (2 * $WatchTick.Milliseconds)
            $sentAt = [datetime]::UtcNow
            Send-Move $found 'start' $Action
            Save-Start $Service $sentAt
            continue
        }
        if ($found.Detail -eq 'Paused') { Send-Move $found 'continue' $Action }
        Wait-Briefly $Want $Service $Action
    }
    Add-Action $Action
    Assert-Steady $Service $Action
}

# Recovery can put a new process in the place of one that has crashed.
function Assert-Steady([string] $Service, [string] $Action) {
    $first = Get-ServiceProcess $Service
    $clock = [Diagnostics.Stopwatch]::StartNew()
    while ($clock.Elapsed.TotalSeconds -lt $SteadySeconds) {
        Start-Sleep -Milliseconds 200
        $found = Read-Service $Service
        if ($found.State -ne 'running') { Stop-Died $found $Action }
    }
    $last = Get-ServiceProcess $Service
    if (-not $first -or -not $last -or $first.Id -eq $last.Id) { return }
    Stop-WithLog 'service-failed' $found ("Could not $Action ${Service}: it keeps crashing and being restarted ($($found.Detail)). " +
        'Fix the cause in its log first.')
}

function Send-Move([hashtable] $Found, [string] $Order, [string] $Action) {
    $refusal = Send-Order $Found.Id $Order
    if ($refusal) { Stop-OrderRefused (Read-Service $Found.Id) $Order $refusal }
    Add-Action $Action
}

function Wait-Briefly([hashtable] $Want, [string] $Service, [string] $Action) {
    if ($Want.Clock.Elapsed.TotalSeconds -lt $Want.Timeout) { return Start-Sleep -Milliseconds 100 }
    $found = Read-Service $Service
    Stop-WithLog 'service-timeout' $found ("$Service did not $Action within $($Want.Timeout) s, and is $($found.State) ($($found.Detail)). " +
        'It has been left to go on; see what it waits for, or raise timeout.')
}

function Stop-OrderRefused([hashtable] $Found, [string] $Order, [string] $Refusal) {
    Stop-WithLog 'service-failed' $Found "Could not $Order $($Found.Id): $Refusal. It is $($Found.State) ($($Found.Detail)). Fix that first."
}

function Stop-Died([hashtable] $Found, [string] $Action) {
    Stop-WithLog 'service-failed' $Found "Could not $Action $($Found.Id): it did not stay running ($($Found.Detail)). Fix the cause in its log first."
}
