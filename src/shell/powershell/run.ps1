# Runs the user's code in a process of its own. Whatever that does, this one is left to tell how it
# ended, and to remove the folder once no library in it is loaded.

function New-WorkFolder([hashtable]$Job) {
    $parent = Get-TempFolder $Job.tmpdir
    if (-not [IO.Directory]::Exists($parent)) { throw "there is no folder $parent" }
    $path = [IO.Path]::Combine($parent, $Job.folder)
    if ([IO.Directory]::Exists($path)) { throw "$path exists already" }
    New-PrivateFolder $path
    $step.root = $step.owned = $path
}

function Open-Step([hashtable]$Job) {
    $step.fault = 'TMPDIR_ERROR'
    if ($Job.path) {
        New-WorkFolder $Job
    } else {
        # Only for the relay, without which a command still runs.
        try { New-WorkFolder $Job } catch { }
    }
    $step.fault = 'START_ERROR'
    $step.script = ''
    if ($Job.path) { $step.script = [IO.Path]::GetFullPath([IO.Path]::Combine($step.root, $Job.path)) }
    # A PowerShell does nothing until it has been given its code, so it can start while the files arrive.
    if ($Job.hosted) { $step.idleChild = Start-Child $Job $step.script }
}

# As Bolt does, so that tasks find Puppet's own Ruby.
function Add-PuppetPaths {
    foreach ($name in 'RememberedInstallDir64', 'RememberedInstallDir') {
        $base = [Microsoft.Win32.Registry]::GetValue('HKEY_LOCAL_MACHINE\SOFTWARE\Puppet Labs\Puppet', $name, $null)
        if (-not $base) { continue }
        $base = $base.TrimEnd('\')
        $env:PATH += ";$base\bin;$base\puppet\bin;$base\sys\ruby\bin"
        $env:RUBYLIB = "$base\puppet\lib;$base\facter\lib;$base\hiera\lib;$env:RUBYLIB"
        return
    }
}

function Find-Program([string]$Name) {
    if (-not $Name) { return [Diagnostics.Process]::GetCurrentProcess().MainModule.FileName }
    if ([IO.File]::Exists($Name)) { return $Name }
    $found = $ExecutionContext.InvokeCommand.GetCommand($Name, 'Application')
    if (-not $found) { throw "there is no program named $Name" }
    $found.Path
}

# $job holds placeholders where the folder and the file belong, as only this side knows their paths.
function Start-Child([hashtable]$Job, [string]$File) {
    # The child shares this console's code pages. With UTF-8 for input, .NET would write a byte
    # order mark to every process that either of them starts, and Start-Job would fail.
    try { [Console]::OutputEncoding = $utf8 } catch { }
    if ($onWindows) {
        try { [Console]::InputEncoding = [Text.Encoding]::GetEncoding(437) } catch { }
        Add-PuppetPaths
    }
    $start = [Diagnostics.ProcessStartInfo]::new()
    $start.FileName = Find-Program ([string]$Job.program).Replace($Job.fileMark, $File)
    $start.Arguments = $Job.arguments.Replace($Job.fileMark, $File)
    $start.UseShellExecute = $false
    $start.RedirectStandardInput = $start.RedirectStandardOutput = $start.RedirectStandardError = $true
    $variables = $start.EnvironmentVariables
    if ($File) { $variables['PSModulePath'] += [IO.Path]::PathSeparator + $step.root }
    # PowerShell 7 would colour its errors and tables even in a pipe, whichever PowerShell starts it.
    $variables['TERM'] = 'dumb'
    foreach ($pair in $Job.environment) {
        $variables[$pair[0]] = $pair[1].Replace($Job.folderMark, [string]$step.root).Replace($Job.fileMark, $File)
    }
    [Diagnostics.Process]::Start($start)
}

function Get-ChildInput([hashtable]$Job, [string]$File, [string]$Relay) {
    if ($Job.hosted) {
        return "$($Job.stdin) s$(ConvertTo-Base64 $File) s$(ConvertTo-Base64 $step.root) s$(ConvertTo-Base64 $Relay)`n"
    }
    $escaped = foreach ($char in $step.root.ToCharArray()) {
        if ($char -eq '\') { '\\' } elseif ($char -cmatch '[ !#-~]') { $char } else { '\u{0:x4}' -f [int]$char }
    }
    $Job.stdin.Replace($Job.folderMark, -join $escaped)
}

# Group Policy outranks the -ExecutionPolicy that every PowerShell here is started with.
function Assert-Allowed([string]$File) {
    $script = $ExecutionContext.InvokeCommand.GetCommand($File, 'ExternalScript')
    try { if ($script) { $script.ValidateScriptInfo($Host) } } catch [Management.Automation.PSSecurityException] {
        foreach ($scope in 'MachinePolicy', 'UserPolicy') {
            $policy = Get-ExecutionPolicy -Scope $scope
            if ($policy -eq 'Undefined') { continue }
            throw ("Group Policy has set PowerShell's execution policy to $policy ($scope), which forbids this script`n" +
                "hint: set the policy 'Turn on Script Execution' to allow local scripts (RemoteSigned); commands run under any policy")
        }
        throw
    }
}

function Invoke-Step([hashtable]$Job) {
    $step.fault = 'START_ERROR'
    $file = $step.script
    $relay = ''
    if ($onWindows -and $file -and -not $Job.program) { Assert-Allowed $file }
    if ($Job.hosted -and $step.root) { $relay = [IO.Path]::Combine($step.root, "$($Job.token).ps1") }
    $feed = $utf8.GetBytes((Get-ChildInput $Job $file $relay))
    $child = if ($Job.hosted) { $step.idleChild } else { Start-Child $Job $file }
    $step.idleChild = $null
    $step.fault = $null
    if (-not $Job.cleanup) { $step.owned = $null }
    Watch-Child $child $feed $Job.hold

    $code = $child.ExitCode
    if ($relay -and [IO.File]::Exists($relay)) {
        $relayed = [IO.File]::ReadAllText($relay) -as [int]
        [IO.File]::Delete($relay)
        if ($relayed -and ($relayed -band 255) -eq $code) { $code = $relayed }
    }
    $code
}
