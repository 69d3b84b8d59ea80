# Gets `puppet ssl bootstrap` past ssl.lock. The lock is only read here: Puppet takes it, and Puppet
# clears one whose holder has ended.

. Import-Library 'volley/scratch.ps1', 'volley/detach.ps1'

# A service that holds the lock only to talk to the CA gets this long to finish.
$SslLockGraceSeconds = 10
$Bootstrap = 'ssl bootstrap --waitforcert=0 --waitforlock=0 --color=false'

# Gives Puppet's run, or nothing if $IsNeedless says so while the lock is held.
function Invoke-Bootstrap([hashtable] $Agent, [int] $Seconds, [scriptblock] $IsNeedless) {
    $paused = $false
    while ($true) {
        $lastTry = -not (Test-MayWait $Seconds)
        $holder = Get-LockHolder $Agent['ssl_lockfile']
        $run = $null
        if (-not $holder) {
            $run = Invoke-Puppet $Agent.Program $Bootstrap
        } elseif (& $IsNeedless) {
            return
        } elseif (($lastTry -or -not (Test-MayWait $SslLockGraceSeconds)) -and -not $paused -and (Test-IdleService $Agent $holder)) {
            $paused = $true
            $run = Invoke-Paused $Agent $holder
        }
        # Another process can take the lock between our look and Puppet's.
        if ($run -and -not $run.Output.Contains('Another puppet instance is already running')) { return $run }
        if ($lastTry) { Stop-LockHeld $Agent $Seconds }
        Start-Sleep -Milliseconds 250
    }
}

# Gives Id and Name. Any live process counts, unless it is no Puppet and began after the file was
# written: then it merely has the id of a holder that is gone.
function Get-LockHolder([string] $File) {
    try {
        $item = Get-Item -LiteralPath $File -Force
        $process = Get-Process -Id ([int] [IO.File]::ReadAllText($item.FullName).Trim())
    } catch {
        return
    }
    if ($process.ProcessName -ne 'ruby' -and $process.StartTime -gt $item.LastWriteTime.AddSeconds(2)) { return }
    @{ Id = $process.Id; Name = "$($process.ProcessName) (pid $($process.Id))" }
}

# The service runs each agent as a child, through a shell.
function Test-IdleService([hashtable] $Agent, [hashtable] $Holder) {
    if (Get-LockHolder $Agent['agent_catalog_run_lockfile']) { return $false }
    $service = Get-CimInstance -ClassName Win32_Service -Filter "Name='puppet'" -OperationTimeoutSec 30
    if (-not $service -or -not $service.ProcessId) { return $false }
    $ancestor = $Holder.Id
    for ($generation = 0; $ancestor -and $generation -lt 4; $generation++) {
        if ($ancestor -eq $service.ProcessId) { return $true }
        # Windows keeps the id of a parent that has ended.
        $process = Get-CimInstance -ClassName Win32_Process -Filter "ProcessId=$ancestor" -OperationTimeoutSec 30
        $ancestor = if ($process) { $process.ParentProcessId } else { 0 }
    }
    $false
}

# A worker does this, so that the service comes back whatever becomes of the task.
function Invoke-Paused([hashtable] $Agent, [hashtable] $Holder) {
    $folder = New-WorkerFolder
    $run = Invoke-Detached $folder 'puppet_agent/pause.ps1' @{ Program = $Agent.Program; Words = $Bootstrap; Holder = $Holder.Id }
    Remove-PrivateFolder $folder
    $lock = $Agent['ssl_lockfile']
    if ($run['Unstopped']) {
        Stop-Task 'service-failed' "The service puppet holds $lock, and could not be stopped: $($run['Unstopped']). Fix that, and check that it runs."
    }
    if ($run['Unrestored']) {
        Read-Certificate $Agent
        Stop-Task 'service-failed' "The service puppet was stopped because it held $lock, and the worker $($run['Unrestored']). Read its log, and start it."
    }
    Add-Warning "the service puppet held $lock while it was idle, so it was stopped and started again"
    $run
}

function Stop-LockHeld([hashtable] $Agent, [int] $Seconds) {
    $advice = 'Let it finish, or raise lock_timeout.'
    $applying = Get-LockHolder $Agent['agent_catalog_run_lockfile']
    if ($applying) { $advice = "$($applying.Name) is applying a catalog, so nothing was stopped. $advice" }
    $details = [ordered]@{}
    $holder = Get-LockHolder $Agent['ssl_lockfile']
    if ($holder) { $details['pid'] = $holder.Id } else { $holder = @{ Name = 'Another Puppet process' } }
    $details['lock'] = $Agent['ssl_lockfile']
    Stop-Task 'lock-held' "$($holder.Name) still holds $($details['lock']) after $Seconds s. $advice" $details
}
