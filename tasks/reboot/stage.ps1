# One stage of the plan `reboot`. A request names the boot that it is to end, so it cannot end two.

param(
    [string] $stage,
    [string] $old_boot,
    [int] $delay,
    [string] $message,
    [bool] $_noop,
    [Parameter(Mandatory = $true)] [string] $_installdir
)

. (Join-Path $_installdir 'volley/tasks/lib/task.ps1')

$BootKey = 'VolleyBoot'
$LockSeconds = 120
# WinRM needs several exchanges to bring the answer home.
$ShortestDelay = 3
$LongestComment = 512
$ShutdownSeconds = 60

function Read-BootId { (Read-RegistryKey "SOFTWARE\$BootKey" 'Id')['Id'] }

# Windows' boot time moves when its clock is set, and its count of boots is not unique to a machine.
# So we give each boot an id of our own, in a key that goes with it.
function Initialize-BootId {
    $id = Read-BootId
    if (-not $id -and -not $Task.DryRun) {
        $claim = Lock-Claim 'boot' 'name this boot'
        if (-not $claim) { Stop-Task 'reboot-failed' 'Another run is giving this boot its id. Nothing was changed; run the plan again.' }
        try {
            if (-not (Read-BootId)) { Set-VolatileValue $BootKey 'Id' ([guid]::NewGuid().ToString()) }
        } finally {
            Unlock-Mutex $claim
        }
        $id = Read-BootId
    }
    $Task.Fields['boot_id'] = $id
}

function Test-OldBoot {
    if (-not $old_boot) { Stop-Invalid 'old_boot' 'is needed' }
    Initialize-BootId
    $old_boot -ceq $Task.Fields['boot_id']
}

# A reboot must not cut an installation short.
function Assert-Ready {
    $Task.LockAdvice = 'let it finish'
    Invoke-Checks -GetLock { Get-InstallerLock } -Seconds $LockSeconds {
        Add-PassedCheck 'platform' 'the target can be rebooted'
        Add-PrivilegeCheck
    }
    Assert-Checks
}

function Request-Reboot {
    $isOld = Test-OldBoot
    # A dry run gives no boot an id.
    if (-not $isOld -and $Task.Fields['boot_id']) {
        $Task.Fields['underway'] = $true
        return 'has rebooted already'
    }
    Assert-Ready
    if ((Format-Comment).Length -gt $LongestComment) { Add-Warning "Windows shows only the first $LongestComment characters of the message" }
    $Task.Changed = $true
    if ($Task.DryRun) {
        $Task.Fields['underway'] = $false
        return 'would reboot'
    }
    $seconds = [Math]::Max($delay, $ShortestDelay)
    $code = Invoke-Shutdown $seconds
    $Task.Changed = $code -eq 0
    $inProgress, $scheduled = 1115, 1190
    if ((0, $inProgress, $scheduled) -notcontains $code) {
        $cause = [ComponentModel.Win32Exception]::new($code).Message.Trim().TrimEnd('.')
        Stop-Task 'reboot-failed' ("shutdown.exe exited with status $code ($cause). Nothing was changed. " +
            'Check that this user has the right to shut the system down.') @{ exit_code = $code }
    }
    $Task.Fields['underway'] = $true
    if ($code -eq 0) { "reboots in $seconds s" } else { 'a shutdown has been asked for already' }
}

function Format-Comment { ($message -replace '[\x00-\x1f]', ' ').Trim() }

# Gives its exit code.
function Invoke-Shutdown([int] $Seconds) {
    $line = "/r /t $Seconds /d p:0:0"
    # It refuses a comment that is too long. Backslashes count only in front of a quote.
    $comment = Format-Comment
    if ($comment) { $line += ' /c "' + ($comment.Substring(0, [Math]::Min($comment.Length, $LongestComment)) -replace '(\\*)"', '$1$1\"' -replace '(\\+)\z', '$1$1') + '"' }
    $run = Invoke-Program "$env:SystemRoot\System32\shutdown.exe" $line $ShutdownSeconds
    if (-not $run) { throw "shutdown.exe did not answer within $ShutdownSeconds s" }
    $run.Code
}

Invoke-Task 'volley/parameters.ps1', 'volley/registry.ps1', 'volley/locks.ps1', 'volley/checks.ps1', 'volley/program.ps1' {
    $Task.Fields['boot_id'] = $null
    switch -CaseSensitive ($stage) {
        'check' {
            Assert-Ready
            Initialize-BootId
            'ready to reboot'
        }
        'request' { Request-Reboot }
        'confirm' {
            if (Test-OldBoot) {
                Stop-Task 'not-rebooted' ('The target is up, but has the boot id that it had before. It may yet go down; ' +
                    'see what keeps it up, or raise disconnect_wait.') @{ output = $null }
            }
            $Task.Changed = $true
            'rebooted'
        }
    }
}
