# Runs the `validate` command, once, before anything is done that makes the service read its files.

function Test-ValidationDue([hashtable] $Want, [string[]] $Actions) { $Want.Validate -and ($Actions -like '*start') }

# A dry run tries the command too, unless its answer would say nothing of a real run: it would see
# files that earlier steps have not written, or lack the right to read them.
function Test-ValidationPossible([hashtable] $Want) {
    if (-not $Task.DryRun) { return $true }
    $user = [Security.Principal.WindowsPrincipal]::new([Security.Principal.WindowsIdentity]::GetCurrent())
    -not $Want.Foreseen -and -not $Want.ForeseenPackages -and $user.IsInRole([Security.Principal.WindowsBuiltInRole]::Administrator)
}

# In a process of its own, the command can neither end the task nor print into its result.
function Assert-ValidConfiguration([hashtable] $Want) {
    if (-not (Test-ValidationDue $Want $Want.Actions) -or -not (Test-ValidationPossible $Want)) { return }
    . Import-Library 'volley/program.ps1'
    $arguments = Format-ScriptArguments (Get-LibraryPath 'file/validator.ps1')
    $run = Invoke-Program (Get-PowerShellPath) $arguments $Want.Timeout ([Text.Encoding]::UTF8) @{ VOLLEY_VALIDATOR = $Want.Validate }
    if ($run -and $run.Code -eq 0) { return }

    $end = "did not end within $($Want.Timeout) s"
    $details = [ordered]@{ exit_code = 124; output = $null; hint = 'see what it waits for, or raise timeout' }
    if ($run) {
        $end = "ended with $($run.Code)"
        $details.exit_code = $run.Code
        $details.hint = 'correct the configuration, or the validate command'
        if ($run.Code -eq 127) { $details.hint = 'check that the validate command is installed, and on the PATH' }
        $printed = ($run.Output + $run.Errors).TrimEnd()
        if ($printed) { $details.output = $printed.Substring([Math]::Max(0, $printed.Length - 4KB)) }
    }
    $message = "The validate command $end, so $($Want.Name) was not $($Want.Actions[-1])ed."
    if ($details.output) { $message += "`n" + $details.output }
    Stop-Task 'validation-failed' $message $details
}
