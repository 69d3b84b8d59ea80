# Runs a command or a script in the child PowerShell. Given: $_volleyValues from its input, the
# hashtable $_volley, and tables.ps1. The user's code sees every name here, so each starts with _volley.

$_volley.job, $_volley.file, $_volley.folder, $_volley.relay = $_volleyValues.ToArray()
$ProgressPreference = 'SilentlyContinue'
$OutputEncoding = [Text.UTF8Encoding]::new($false)
try { [Console]::OutputEncoding = $OutputEncoding } catch { }

$_volley.explain = {
    param($failure)
    $place, $cause = $failure.InvocationInfo, $failure.Exception
    if ($place.Line -notlike '*@_volleyNamed*') { return $failure | Out-String -Width 4096 }
    $inScript = @($failure.ScriptStackTrace -split '\r?\n' | Where-Object { $_.Contains($_volley.file) })
    if ($cause -is [Management.Automation.PSSecurityException] -and -not $inScript) {
        return "$($cause.Message)`nAn execution policy that Group Policy sets outranks Volley's; see Get-ExecutionPolicy -List."
    }
    # PowerShell would blame the line here that calls the script, and quote a value that may be secret.
    if ($failure.FullyQualifiedErrorId -match '^(ParameterArgument|CannotConvertArgument|PositionalParameter)') {
        $script = $ExecutionContext.InvokeCommand.GetCommand($_volley.file, 'ExternalScript').ScriptBlock.Ast
        foreach ($declared in $script.ParamBlock.Parameters) {
            if ($declared.Name.VariablePath.UserPath -ne "$($cause.ParameterName)".Trim()) { continue }
            return "The value of the parameter $($declared.Name) does not suit $(-join $declared.Attributes)"
        }
        if (-not $inScript) { return 'The script does not take these arguments' }
    }
    "$($cause.Message)`n$($inScript -join "`n")"
}

if ($_volley.file) {
    $_volleyNamed = $_volley.job.named
    $_volleyArguments = $_volley.job.arguments
    # Write-Error shows the line that called the script, so that line names it.
    $_volley.call = [Management.Automation.Language.CodeGeneration]::EscapeSingleQuotedStringContent($_volley.file)
    $_volley.call = [ScriptBlock]::Create("& '$($_volley.call)' @_volleyNamed @_volleyArguments`n" + '$_volley.failed = -not $?')
    $_volley.block = {
        try {
            if ($_volley.job.isTask) {
                & {
                    if ($_volleyNamed.ContainsKey('_installdir')) { $_volleyNamed['_installdir'] = $_volley.folder }
                    $declared = $ExecutionContext.InvokeCommand.GetCommand($_volley.file, 'ExternalScript').Parameters
                    foreach ($name in @($_volleyNamed.get_Keys())) {
                        if (-not $declared -or -not $declared.ContainsKey($name)) { $_volleyNamed.Remove($name) }
                    }
                }
            }
            & $_volley.call
        } catch {
            [Console]::Error.WriteLine((& $_volley.explain $_).Trim())
            $_volley.code = 1
        }
    }
} else {
    try {
        $_volley.block = [ScriptBlock]::Create($_volley.job.command)
    } catch {
        [Console]::Error.WriteLine($_.Exception.GetBaseException().Message)
        exit 1
    }
    # Write-Error blames the $MyInvocation of its caller, and itself only if that is empty. At the top
    # of a command, that is our call. This default is worked out just before Write-Error looks.
    $PSDefaultParameterValues['Write-Error:CategoryActivity'] = {
        $caller = Get-Variable -Name MyInvocation -Scope 1 -ValueOnly
        if ($caller -and $caller.Line -like '*& $_volley.*') { Set-Variable -Name MyInvocation -Scope 1 -Value $null }
    }
    # Only a statement right after the command's last can see whether that failed. None may follow
    # a begin, process or end block.
    try { $_volley.block = [ScriptBlock]::Create($_volley.job.command + "`n`n" + '$_volley.failed = -not $?') } catch { }
}

# Within a script file, exit ends only that file. This process can then pass on 32 bits of an exit
# code where a process has 8. Policy may forbid the file.
try {
    [IO.File]::WriteAllText($_volley.relay, '& $_volley.command')
    $_volley.command = { }
    & $_volley.relay
} catch { $_volley.relay = $null; $Error.Clear() }

if ($_volley.relay) {
    $_volley.command = $_volley.block
    & $_volley.run $_volley.relay
} else {
    & $_volley.run $_volley.block
}

if ($_volley.failed) {
    $_volley.code = 1
    if ($LASTEXITCODE) { $_volley.code = $LASTEXITCODE }
}
if ($_volley.code) {
    if ($_volley.relay) { [IO.File]::WriteAllText($_volley.relay, $_volley.code) }
    $Host.SetShouldExit($_volley.code)
}
