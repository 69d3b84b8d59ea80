# The task `service` for the driver: what state it is in, and which actions that calls for.

. Import-Library 'volley/driver.ps1', 'volley/parameters.ps1', 'volley/registry.ps1', 'volley/locks.ps1', 'volley/services.ps1'
. Import-Library 'service/request.ps1', 'service/manager.ps1', 'service/watch.ps1', 'service/validate.ps1'

function Invoke-ServiceRequest([hashtable] $Want) {
    $Task.Fields = [ordered]@{ status = $null; enabled = $null; actions = @() }
    $Task.LockName, $Task.LockAdvice = $Want.Name, 'let it finish, or raise timeout'
    Assert-ServiceRequest $Want
    $steps = @{
        Observe = 'Get-Found'; Compare = 'Compare-Service'; Libraries = 'service/change.ps1'
        Check = { Add-PrivilegeCheck }; Apply = 'Invoke-Actions'
    }
    if ($Task.DryRun -and $Want.Validate) { $steps.Prepare = 'Assert-ValidConfiguration' }
    $outcome = Invoke-Driver $steps $Want $Want.Timeout
    if ((Test-ValidationDue $Want $Task.Fields['actions']) -and -not (Test-ValidationPossible $Want)) { $outcome += '; validate was not run' }
    $outcome
}

# Looks, and reports what it saw.
function Get-Found([hashtable] $Want) {
    $found = Read-Service $Want.Name
    $Task.Fields['status'], $Task.Fields['enabled'] = $found.State, $found.Enabled
    $found.Claim = "service.$($found.Id)"
    # What is seen half way through another run's restart is no reason to do nothing.
    $found.InFlux = $Want.Action -ne 'status' -and (Get-ClaimHolder $found.Claim)
    if ($found.State -ne 'unknown') { return $found }
    $Task.Fields['status'] = $null
    Stop-WithLog 'service-query-failed' $found ("Could not read the state of $($Want.Name): $($found.Detail). " +
        'Check the service manager, and that this user may ask it.')
}

function Compare-Service([hashtable] $Want, [hashtable] $Found) {
    if ($Want.Action -eq 'status') { return Format-State $Want $Found }
    $needed = Get-Needed $Want $Found
    $Want.Actions = $needed.Actions
    if ($needed.Actions.Count -eq 0) { return Format-State $Want $Found }
    $expected = @{ actions = $needed.Actions }
    switch -Wildcard ($needed.Actions) {
        '*start' { $expected.status = 'running' }
        'stop' { $expected.status = 'stopped' }
        '*able' { $expected.enabled = $_ -eq 'enable' }
    }
    $past = @($needed.Actions | ForEach-Object { ($_ -replace 'stop', 'stopp').TrimEnd('e') + 'ed' })
    (New-Change (Format-Actions $Want $needed $needed.Actions) (Format-Actions $Want $needed $past) $expected) + $needed
}

# Gives the Actions that are needed, in order, the Reason for a restart, and the Dependents that
# must stop first.
function Get-Needed([hashtable] $Want, [hashtable] $Found) {
    if ($Found.State -eq 'missing') {
        Stop-WithLog 'service-not-found' $Found "There is no service $($Want.Name). Check the name, or install its package first."
    }
    $needed = @{ Actions = @(); Reason = ''; Dependents = @() }
    $move = $null
    if ($Found.State -eq 'stopped') {
        if ($Want.State -eq 'running') { $move = 'start' }
    } elseif ($Want.State -eq 'stopped') {
        $move = 'stop'
    } elseif ($Want.State -or $Found.State -ne 'stopping') {
        if (-not $Want.Refresh) { $needed.Reason = Get-ChangedPath $Want $Found }
        if ($Want.Refresh -or $needed.Reason) { $move = 'restart' } elseif ($Want.State -and $Found.State -ne 'running') { $move = 'start' }
    }

    switch ("$($Want.Enabled):$($Found.Enabled)") {
        'True:False' { $needed.Actions += 'enable' }
        'False:True' { $needed.Actions += 'disable' }
        { $_ -like '?*:' } { Stop-Task 'service-static' "$($Want.Name) has no setting for starting at boot. Leave enable out." }
    }
    if ($move -like '*start' -and $Found.StartType -eq 'Disabled' -and -not $Want.Enabled) {
        Stop-WithLog 'service-masked' $Found "$($Want.Name) has the start type Disabled, so it cannot be started. Find out why, then add enable=true."
    }
    if ('stop', 'restart' -contains $move) {
        $needed.Dependents = @(Get-Dependent $Found.Id)
        Assert-Stoppable $Want $Found $move $needed.Dependents
    }
    if ($move) { $needed.Actions += $move }
    $needed
}

function Assert-Stoppable([hashtable] $Want, [hashtable] $Found, [string] $Move, [string[]] $Dependents) {
    if ($Dependents -and -not $Want.Force) {
        Stop-Task 'service-has-dependents' ("To $Move $($Want.Name), Windows must also stop: $($Dependents -join ', '). " +
            'Stop those first, or set force=true.') @{ dependents = $Dependents }
    }
    if ($Move -eq 'restart' -and -not $env:SSH_CONNECTION -and @($Found.Id) + $Dependents -contains 'WinRM') {
        Stop-Task 'service-has-dependents' ("To restart $($Want.Name), Windows must stop WinRM, which would end this task before it " +
            'could start anything again. Do it over SSH, or reboot the target.') @{ dependents = @('WinRM') }
    }
}

function Format-State([hashtable] $Want, [hashtable] $Found) {
    if ($Found.State -eq 'missing') { return "there is no service $($Want.Name)" }
    $adverb, $note = '', ''
    if ($Want.State) { $adverb = 'already ' }
    if ($Found.Enabled) { $note = ' (enabled)' } elseif ($Found.StartType) { $note = " ($($Found.StartType.ToLowerInvariant()))" }
    "$($Want.Name) is $adverb$($Found.State)$note"
}

# Gives `enabled and restarted shop`, from those verbs.
function Format-Actions([hashtable] $Want, [hashtable] $Needed, [string[]] $Verbs) {
    $text = "$($Verbs -join ' and ') $($Want.Name)"
    if ($Needed.Dependents.Count -gt 0) { $text += ", with $($Needed.Dependents -join ', ')" }
    if ($Needed.Reason) { $text += ", as $($Needed.Reason) has changed" }
    # To Windows, a disabled service is one that cannot be started at all.
    if ($Needed.Actions -contains 'disable') { $text += ' (start type Manual)' }
    $text
}

# The message gains the last log lines.
function Stop-WithLog([string] $Kind, [hashtable] $Found, [string] $Message) {
    $details = [ordered]@{ state = $null; log = $null }
    if ($Found.Detail) { $details.state = $Found.Detail }
    if ('missing', 'unknown' -notcontains $Found.State) {
        $log = @(Get-ServiceLog $Found.Id) -join "`n"
        if ($log) { $details.log, $Message = $log, "$Message`n$log" }
    }
    Stop-Task $Kind $Message $details
}
