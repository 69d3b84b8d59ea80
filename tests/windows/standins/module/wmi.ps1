# Win32_Process.Create, for a task's worker. services.ps1 has the rest of WMI.

function Get-CimClass([Parameter(Mandatory)] [ValidateSet('Win32_ProcessStartup')] [string] $ClassName) { $ClassName }

function New-CimInstance {
    param(
        [Parameter(Mandatory)] [ValidateSet('Win32_ProcessStartup')] [string] $CimClass,
        [Parameter(Mandatory)] [hashtable] $Property,
        [Parameter(Mandatory)] [switch] $ClientOnly
    )
    if ($Property.CreateFlags -isnot [uint32]) { throw 'Type mismatch for property CreateFlags' }
    $Property
}

# It does the worker's job at once, which saves a PowerShell for each transaction; real workers run
# under Wine. Being in a module, the job sees nothing that the task has loaded.
function Invoke-CimMethod {
    param(
        [Parameter(Mandatory)] [ValidateSet('Win32_Process')] [string] $ClassName,
        [Parameter(Mandatory)] [ValidateSet('Create')] [string] $MethodName,
        [Parameter(Mandatory)] [uint32] $OperationTimeoutSec,
        [Parameter(Mandatory)] [hashtable] $Arguments
    )
    [IO.File]::AppendAllText("$env:WINDOWS_STATE/processes.log", "$($Arguments.CommandLine)`n")
    if ($Arguments.CommandLine -cnotmatch ' -File "([^"]+)/worker\.ps1" (\S+)\z') { throw 'no stand-in for a process that is not a worker' }
    $workerFolder = $Matches[1]
    [IO.File]::Open("$workerFolder/$($Matches[2])", 'CreateNew').Dispose()
    $job = Import-Clixml -LiteralPath "$workerFolder/job.xml"
    $jobArguments = $job.Arguments

    . "$env:WINDOWS_STATE/modules/volley/tasks/lib/task.ps1"
    $outcome = try { & (Get-LibraryPath $job.Script) @jobArguments } catch { @{ Crash = Get-Reason $_ } }
    Export-Clixml -LiteralPath "$workerFolder/outcome.xml" -Depth 4 -InputObject $outcome
    [pscustomobject]@{ ReturnValue = [uint32] 0; ProcessId = [uint32] $PID }
}
