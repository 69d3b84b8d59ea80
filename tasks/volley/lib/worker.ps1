# The far side of detach.ps1. Runs the job in its own folder, leaves the outcome there, and removes
# the folder unless the task is still there to do so.

param([string] $ClaimName)

. (Join-Path $PSScriptRoot 'volley/tasks/lib/task.ps1')
. Import-Library 'volley/scratch.ps1'

# This fails if the task has given up on us.
[IO.File]::Open((Join-Path $PSScriptRoot $ClaimName), [IO.FileMode]::CreateNew).Dispose()
$caller = $null
try {
    try {
        $jobFile = Join-Path $PSScriptRoot 'job.xml'
        $job = Import-Clixml -LiteralPath $jobFile
        # It may hold secrets, and is not needed again.
        Remove-Item -LiteralPath $jobFile -ErrorAction SilentlyContinue
        $caller = Get-Process -Id $job.Caller -ErrorAction SilentlyContinue
        # An open handle keeps Windows from giving the id to another process.
        if ($caller) { $null = $caller.Handle }
        $arguments = $job.Arguments
        $outcome = & (Get-LibraryPath $job.Script) @arguments
    } catch {
        $outcome = @{ Crash = Get-Reason $_ }
    }
    # The rename shows the task all of it or none.
    $draft = Join-Path $PSScriptRoot 'draft.xml'
    Export-Clixml -LiteralPath $draft -Depth 4 -InputObject $outcome
    [IO.File]::Move($draft, (Join-Path $PSScriptRoot 'outcome.xml'))

    $clock = [Diagnostics.Stopwatch]::StartNew()
    while ($caller -and -not $caller.HasExited -and [IO.Directory]::Exists($PSScriptRoot) -and $clock.Elapsed.TotalMinutes -lt 10) {
        Start-Sleep -Milliseconds 100
    }
} finally {
    Remove-PrivateFolder $PSScriptRoot
}
