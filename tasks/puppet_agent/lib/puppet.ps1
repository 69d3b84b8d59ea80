# Calls puppet.bat, with a deadline, in a task or in a worker.

. Import-Library 'volley/program.ps1'

$PuppetSeconds = 180
$PuppetTimedOut = 124

# Gives its exit Code and its Output. $Arguments are the task's own words, never a user's.
function Invoke-Puppet([string] $Program, [string] $Arguments) {
    $run = Invoke-Program $Program $Arguments $PuppetSeconds
    if (-not $run) { return @{ Code = $PuppetTimedOut; Output = "Error: no answer within $PuppetSeconds s" } }
    @{ Code = $run.Code; Output = "$($run.Output)`n$($run.Errors)".Trim() }
}

# The message gains the last lines of the output.
function Stop-Puppet([string] $Kind, [hashtable] $Run, [string] $Message) {
    $lines = $Run.Output -split "`n" | Where-Object { $_.Trim() -and $_ -cnotmatch '\AInfo: |\A\tfrom |waitforcert setting' }
    foreach ($line in @($lines | Get-Unique | Select-Object -Last 5)) {
        $Message += "`n" + $line.Substring(0, [Math]::Min($line.Length, 300))
    }
    $output = $Run.Output.Substring([Math]::Max(0, $Run.Output.Length - 4096))
    Stop-Task $Kind $Message ([ordered]@{ exit_code = $Run.Code; output = $output })
}
