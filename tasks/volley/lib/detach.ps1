# Runs work that must reach its end whatever becomes of the task, its folder or its connection.
# Needs scratch.ps1.
#
# WinRM keeps all that a shell starts in a job object, and ends it with the shell. A process that
# WMI starts is outside it, and is no descendant of the task, but is still the same user's.

$WorkerStartSeconds = 60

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
    $job = Join-Path $Folder 'job.xml'
    $outcome = Join-Path $Folder 'outcome.xml'
    $Task.Changed = $true
    $ended = $false
    $trouble = 'it ended without a word'
    try {
        Export-Clixml -LiteralPath $job -Depth 4 -InputObject @{ Script = $Script; Arguments = $Arguments; Caller = $PID }
        $worker = Start-Worker (Join-Path $Folder 'worker.ps1')
        $clock = [Diagnostics.Stopwatch]::StartNew()
        while ($worker -and -not [IO.File]::Exists($outcome) -and -not $worker.HasExited) {
            if ($clock.Elapsed.TotalSeconds -ge $WorkerStartSeconds -and -not [IO.File]::Exists((Join-Path $Folder 'claim'))) {
                throw "it had not begun after $WorkerStartSeconds s"
            }
            Start-Sleep -Milliseconds 100
        }
        $ended = $true
    } catch {
        $trouble = Get-Reason $_
    }

    if ([IO.File]::Exists($outcome)) {
        $answer = Import-Clixml -LiteralPath $outcome
        if (-not $answer['Crash']) { return $answer }
        $trouble = $answer['Crash']
    } elseif (Revoke-Job $Folder) {
        $Task.Changed = $false
        Remove-PrivateFolder $Folder
        Stop-Task 'task-aborted' ("Could not start the process that lets a change outlive its connection: $trouble. " +
            'Nothing was changed. Check that WMI is running, and that no policy or virus scanner forbids it to start PowerShell.')
    }
    if ($ended) { Remove-PrivateFolder $Folder }
    Stop-Task 'task-aborted' ("The process that was making the change left no answer: $trouble. " +
        'Run the task again to see where things stand.')
}

# The worker claims its job by making the same file, so exactly one of the two gets it.
function Revoke-Job([string] $Folder) {
    try { [IO.File]::Open((Join-Path $Folder 'claim'), [IO.FileMode]::CreateNew).Dispose() } catch { return $false }
    $true
}

# Gives the process, or nothing if it has ended already.
function Start-Worker([string] $File) {
    $powershell = [Diagnostics.Process]::GetCurrentProcess().MainModule.FileName
    # Without CREATE_BREAKAWAY_FROM_JOB it would be in the job of WMI's own host, under its quotas.
    $flags = @{ CreateFlags = [uint32] 0x01000000 }
    $startup = New-CimInstance -CimClass (Get-CimClass -ClassName Win32_ProcessStartup) -Property $flags -ClientOnly
    $created = Invoke-CimMethod -ClassName Win32_Process -MethodName Create -OperationTimeoutSec $WorkerStartSeconds -Arguments @{
        CommandLine               = "`"$powershell`" -NoProfile -NonInteractive -ExecutionPolicy Bypass -File `"$File`""
        ProcessStartupInformation = $startup
    }
    if ($created.ReturnValue -ne 0) { throw "Win32_Process.Create returned $($created.ReturnValue)" }
    $process = Get-Process -Id $created.ProcessId -ErrorAction SilentlyContinue
    if (-not $process) { return }
    # An open handle keeps Windows from giving the id to another process.
    $null = $process.Handle
    $process
}
