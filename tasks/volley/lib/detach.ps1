# Runs work that must reach its end whatever becomes of the task, its folder or its connection.
# Needs scratch.ps1.
#
# WinRM and sshd keep all that a shell starts in a job object, and end it with the shell. So the
# worker must be outside that job, and no descendant of the task, but still the same user's.

. Import-Library 'volley/program.ps1'

$WorkerStartSeconds = 60
# The functions that can start a worker, in the order in which they are tried. The second needs
# the C# compiler and one more PowerShell, but works where a rule of Defender's forbids the first.
$WorkerStarters = [ordered]@{ 'Start-ThroughWmi' = 'through WMI'; 'Start-OutsideJob' = 'directly' }

# Makes the worker's folder, outside the task's own, with a copy of the libraries and of $Files.
function New-WorkerFolder([string[]] $Files = @()) {
    $folder = New-PrivateFolder @(@($env:TEMP, "$env:SystemRoot\Temp") | Where-Object { $_ })
    try {
        foreach ($module in [IO.Directory]::GetDirectories($ModulesFolder)) {
            $libraries = Join-Path $module 'tasks/lib'
            if (-not [IO.Directory]::Exists($libraries)) { continue }
            $copy = [IO.Directory]::CreateDirectory((Join-Path $folder "$([IO.Path]::GetFileName($module))/tasks/lib"))
            Copy-Files ([IO.Directory]::GetFiles($libraries, '*.ps1')) $copy.FullName
        }
        Copy-Files (@(Get-LibraryPath 'volley/worker.ps1') + $Files) $folder
        return $folder
    } catch {
        $reason = Get-Reason $_
    }
    Remove-PrivateFolder $folder
    Stop-Task 'tmpdir-failed' "Could not write to ${folder}: $reason. Make room there, or set TEMP."
}

function Copy-Files([string[]] $Files, [string] $Folder) {
    foreach ($file in $Files) { [IO.File]::Copy($file, (Join-Path $Folder ([IO.Path]::GetFileName($file)))) }
}

# Has a worker in $Folder run the library $Script, and gives the hashtable that it returns.
# $Arguments go by file, as command lines are logged. Once this has returned, and never before, the
# caller reads what it needs in the folder and removes it. If the caller dies, the worker does.
#
# It sets `changed`, which is what a task that fails meanwhile must report; the caller corrects
# that once it has looked.
function Invoke-Detached([string] $Folder, [string] $Script, [hashtable] $Arguments) {
    $outcome = Join-Path $Folder 'outcome.xml'
    $Task.Changed = $true
    $refusals = @()
    foreach ($starter in $WorkerStarters.Keys) {
        # Each try has a claim of its own, so that a worker that comes too late cannot take the next one's.
        $claim = "claim-$($refusals.Count)"
        $hasEnded = $false
        $trouble = 'it ended without a word'
        try {
            $job = @{ Script = $Script; Arguments = $Arguments; Caller = $PID }
            Export-Clixml -LiteralPath (Join-Path $Folder 'job.xml') -Depth 4 -InputObject $job
            $id = & $starter "`"$(Get-PowerShellPath)`" $(Format-ScriptArguments (Join-Path $Folder 'worker.ps1')) $claim"
            Wait-Worker $id (Join-Path $Folder $claim) $outcome
            $hasEnded = $true
        } catch {
            $trouble = Get-Reason $_
        }

        if ([IO.File]::Exists($outcome)) {
            $answer = Import-Clixml -LiteralPath $outcome
            if (-not $answer['Crash']) { return $answer }
            $trouble = $answer['Crash']
        } elseif (Revoke-Job (Join-Path $Folder $claim)) {
            $refusals += "$($WorkerStarters[$starter]), $trouble"
            continue
        }
        if ($hasEnded) { Remove-PrivateFolder $Folder }
        Stop-Task 'task-aborted' ("The process that was making the change left no answer: $trouble. " +
            'Run the task again to see where things stand.')
    }
    $Task.Changed = $false
    Remove-PrivateFolder $Folder
    Stop-Task 'task-aborted' ("Could not start the process that lets a change outlive its connection: $($refusals -join '; '). " +
        "Nothing was changed. $(Get-WorkerAdvice $Folder)")
}

# Returns once there is an outcome or the worker has ended, and throws if it is slow to begin.
function Wait-Worker([int] $Id, [string] $Claim, [string] $Outcome) {
    $worker = Get-Process -Id $Id -ErrorAction SilentlyContinue
    if (-not $worker) { return }
    # An open handle keeps Windows from giving the id to another process.
    $null = $worker.Handle
    $clock = [Diagnostics.Stopwatch]::StartNew()
    while (-not [IO.File]::Exists($Outcome) -and -not $worker.HasExited) {
        if ($clock.Elapsed.TotalSeconds -ge $WorkerStartSeconds -and -not [IO.File]::Exists($Claim)) {
            throw "it had not begun after $WorkerStartSeconds s"
        }
        Start-Sleep -Milliseconds 100
    }
}

# The worker claims its job by making the same file, so exactly one of the two gets it.
function Revoke-Job([string] $Claim) {
    try { [IO.File]::Open($Claim, [IO.FileMode]::CreateNew).Dispose() } catch { return $false }
    $true
}

# Gives the process's id.
function Start-ThroughWmi([string] $CommandLine) {
    # Without CREATE_BREAKAWAY_FROM_JOB it would be in the job of WMI's own host, under its quotas.
    $flags = @{ CreateFlags = [uint32] 0x01000000 }
    $startup = New-CimInstance -CimClass (Get-CimClass -ClassName Win32_ProcessStartup) -Property $flags -ClientOnly
    $created = Invoke-CimMethod -ClassName Win32_Process -MethodName Create -OperationTimeoutSec $WorkerStartSeconds -Arguments @{
        CommandLine               = $CommandLine
        ProcessStartupInformation = $startup
    }
    if ($created.ReturnValue -ne 0) { throw "Win32_Process.Create returned $($created.ReturnValue)" }
    $created.ProcessId
}

# Gives the process's id. The jobs of WinRM and sshd both let a process leave them if it asks to.
function Start-OutsideJob([string] $CommandLine) {
    $arguments = Format-ScriptArguments (Get-LibraryPath 'volley/breakaway.ps1')
    $run = Invoke-Program (Get-PowerShellPath) $arguments $WorkerStartSeconds $null @{ VOLLEY_WORKER = $CommandLine }
    if (-not $run) { throw "it had not started after $WorkerStartSeconds s" }
    if ($run.Code -ne 0) { throw "it was refused with status $($run.Code) ($($run.Errors.Trim().Split("`n")[0].TrimEnd('.')))" }
    [int] $run.Output
}

# Group Policy outranks -ExecutionPolicy, and may allow the task's folder but not the worker's.
function Get-WorkerAdvice([string] $Folder) {
    $parent = [IO.Path]::GetDirectoryName($Folder)
    $advice = "Check that no virus scanner or application control forbids PowerShell to run a script in $parent."
    foreach ($scope in 'MachinePolicy', 'UserPolicy') {
        $policy = [string] (Get-ExecutionPolicy -Scope $scope)
        if ($policy -eq 'Bypass') { break }
        if ($policy -eq 'Undefined') { continue }
        return "Group Policy sets PowerShell's execution policy to $policy ($scope); have it allow unsigned scripts in $parent, " +
        "or set TEMP to a folder on a local drive. If it allows them already: $advice"
    }
    $advice
}
