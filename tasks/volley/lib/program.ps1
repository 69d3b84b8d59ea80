# Runs a program or a batch file.

function Get-PowerShellPath { [Diagnostics.Process]::GetCurrentProcess().MainModule.FileName }

# Gives the arguments with which PowerShell runs a script.
function Format-ScriptArguments([string] $File) { "-NoProfile -NonInteractive -ExecutionPolicy Bypass -File `"$File`"" }

# Gives its exit Code, its Output and its Errors, or nothing if it had to be ended after $Seconds.
# With 0 it has no deadline but the step's own, which suits only a command of the user's.
#
# Unlike Start-Process, this has the process's handle from its start, so the exit code cannot be lost.
# cmd.exe reads the arguments of a batch file, so a path reaches one as "%NAME%", by way of $Variables.
function Invoke-Program([string] $Program, [string] $Arguments, [int] $Seconds, [Text.Encoding] $Encoding, [hashtable] $Variables = @{}) {
    $start = [Diagnostics.ProcessStartInfo]::new($Program, $Arguments)
    foreach ($variable in $Variables.Keys) { $start.EnvironmentVariables[$variable] = $Variables[$variable] }
    $start.UseShellExecute = $false
    $start.RedirectStandardInput, $start.RedirectStandardOutput, $start.RedirectStandardError = $true, $true, $true
    if ($Encoding) { $start.StandardOutputEncoding = $start.StandardErrorEncoding = $Encoding }
    $process = [Diagnostics.Process]::Start($start)
    try {
        $process.StandardInput.Close()
        $streams = $process.StandardOutput.ReadToEndAsync(), $process.StandardError.ReadToEndAsync()
        $milliseconds = if ($Seconds) { $Seconds * 1000 } else { [Threading.Timeout]::Infinite }
        if (-not $process.WaitForExit($milliseconds)) {
            # The process of a batch file is only its shell, and the work is done by a child.
            Start-Process -FilePath "$env:SystemRoot\System32\taskkill.exe" -ArgumentList "/T /F /PID $($process.Id)" -Wait
            return
        }
        $texts = foreach ($stream in $streams) { if ($stream.Wait(5000)) { $stream.Result.Replace("`r", '') } else { '' } }
        @{ Code = $process.get_ExitCode(); Output = $texts[0]; Errors = $texts[1] }
    } finally {
        $process.Dispose()
    }
}
