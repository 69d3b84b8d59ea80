# The driver: brings one thing on the target to the wanted state. docs/internals/adding-a-task.md is its guide.
#
# A task supplies a table that names these functions, each of which is given the request first:
#   Observe      sets the result's fields, and gives a table of the state. Its Claim is the name that
#                guards it, and InFlux says that another run's unfinished change makes it worthless.
#   Compare      is given that state, and only judges: it refuses with Stop-Task, or gives a sentence
#                if nothing differs, or else what New-Change gives
#   Apply        is given the state and the change, makes it, and sets Changed as soon as anything has
# The table may also have these:
#   Libraries    what is loaded only once something differs
#   Check        adds the preflight checks that a change needs
#   Prepare      does slow work that Compare needs, such as a download, before the claim is taken
#   GetLock      gives Holder and Lock while anything but the claim is in the way
#   Unverified   is given the state and the change, and stops the task in its own words
# Prepare and Apply call Restart-Attempt if another process got in the way before any change.
#
# A dry run is a real run up to Apply, less the claim. It reports what was expected, and a real run
# fails unless it observes just that afterwards, so the two cannot report different states.

# Prepared and Applied tell the task's functions how far this attempt has come.
$Attempt = @{ Prepared = $false; Applied = $false; IsVoid = $false }

# The two texts tell of the change, as in `stop shop` and `stopped shop`. Observe is to find the
# fields of $Expected afterwards.
function New-Change([string] $Infinitive, [string] $Past, [hashtable] $Expected = @{}) {
    @{ Infinitive = $Infinitive; Past = $Past; Expected = $Expected }
}

function Restart-Attempt { $Attempt.IsVoid = $true }

# Gives a sentence, or ends the task with an error. It waits for other processes for $Seconds in all.
function Invoke-Driver([hashtable] $Steps, [hashtable] $Want, [int] $Seconds) {
    $state, $verdict = Get-Verdict $Steps $Want
    # What is already right needs no preflight, privilege or claim.
    if ($verdict -is [string]) { return $verdict }
    # A caller that has run checks of its own keeps their list and their clock.
    if (-not (Test-Path -LiteralPath 'variable:Checks')) { . Import-Library 'volley/registry.ps1', 'volley/locks.ps1', 'volley/checks.ps1' }
    . Import-Library $Steps['Libraries']

    while ($true) {
        if ($verdict) {
            $outcome = Invoke-Attempt $Steps $Want $Seconds $state $verdict
            if ($outcome) { return $outcome }
        }
        if (-not (Test-MayWait $Seconds)) { Stop-Waiting $Steps $Want $Seconds $state }
        Start-Sleep -Milliseconds 250
        $state, $verdict = Get-Verdict $Steps $Want
        if ($verdict -is [string]) { return $verdict }
    }
}

# Gives the state, and what Compare makes of it unless it is in flux.
function Get-Verdict([hashtable] $Steps, [hashtable] $Want, [switch] $InSameAttempt) {
    if (-not $InSameAttempt) { $Attempt.Prepared, $Attempt.Applied, $Attempt.IsVoid = $false, $false, $false }
    $state = & $Steps.Observe $Want
    if ($state['InFlux']) { return $state, $null }
    $state, (& $Steps.Compare $Want $state)
}

# Gives the outcome, or nothing if it must start over.
function Invoke-Attempt([hashtable] $Steps, [hashtable] $Want, [int] $Seconds, [hashtable] $State, [object] $Verdict) {
    Invoke-Preflight $Steps $Want $State $Seconds
    if ($Steps['Prepare']) {
        $null = & $Steps.Prepare $Want
        if ($Attempt.IsVoid) { return }
        $Attempt.Prepared = $true
        $State, $Verdict = Get-Verdict $Steps $Want -InSameAttempt
        if ($Verdict -isnot [hashtable]) { return $Verdict }
        Invoke-Preflight $Steps $Want $State $Seconds
    }
    $claim = $null
    if (-not $Task.DryRun -and -not (Get-FailedCheck)) {
        $claim = Lock-Claim $State.Claim $Verdict.Infinitive
        if (-not $claim) { return }
        $Task.OwnClaim = $State.Claim
    }
    try {
        # Another run may have done the work meanwhile, and a failed check is then of no account.
        $State, $Verdict = Get-Verdict $Steps $Want -InSameAttempt
        if ($Verdict -isnot [hashtable]) { return $Verdict }
        Assert-Checks
        if ($Task.DryRun) { Get-Prediction $Verdict } else { Invoke-Change $Steps $Want $State $Verdict }
    } finally {
        Unlock-Mutex $claim
        $Task.OwnClaim = $null
    }
}

function Get-Prediction([hashtable] $Change) {
    foreach ($field in $Change.Expected.Keys) { if ($Task.Fields.Contains($field)) { $Task.Fields[$field] = $Change.Expected[$field] } }
    $Task.Changed = $true
    "would $($Change.Infinitive)"
}

function Invoke-Change([hashtable] $Steps, [hashtable] $Want, [hashtable] $State, [hashtable] $Change) {
    $null = & $Steps.Apply $Want $State $Change
    if ($Attempt.IsVoid) { return }
    $Attempt.Applied = $true
    $after = & $Steps.Observe $Want
    foreach ($field in $Change.Expected.Keys) {
        $found = if ($Task.Fields.Contains($field)) { $Task.Fields[$field] } else { $after[$field] }
        if ([string] $found -ceq [string] $Change.Expected[$field]) { continue }
        if ($Steps['Unverified']) { & $Steps.Unverified $Want $after $Change }
        Stop-Task 'verify-failed' ("It seemed possible to $($Change.Infinitive), but $field is now '$found', " +
            "not '$($Change.Expected[$field])'. Find out what else changes it.")
    }
    $Task.Changed = $true
    $Change.Past
}

function Get-Obstacle([hashtable] $Steps, [hashtable] $State) {
    $held = Get-ClaimHolder $State.Claim
    if ($held -or -not $Steps['GetLock']) { return $held }
    & $Steps.GetLock
}

function Invoke-Preflight([hashtable] $Steps, [hashtable] $Want, [hashtable] $State, [int] $Seconds) {
    Invoke-Checks -Seconds $Seconds -GetLock { Get-Obstacle $Steps $State } { if ($Steps['Check']) { & $Steps.Check $Want } }
}

function Stop-Waiting([hashtable] $Steps, [hashtable] $Want, [int] $Seconds, [hashtable] $State) {
    Invoke-Checks { if ($Steps['Check']) { & $Steps.Check $Want } }
    $held = Get-Obstacle $Steps $State
    if (-not $held) { $held = @{ Holder = 'another process'; Lock = 'the lock' } }
    Add-StillLockedCheck $held $Seconds
    Assert-Checks
}
