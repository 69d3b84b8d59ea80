# Start-Process for msiexec.exe. It runs inside the caller, since Linux would cut an exit code such
# as 3010 to eight bits.

param(
    [Parameter(Mandatory)] [ValidateSet('C:\Windows\System32\msiexec.exe')] [string] $FilePath,
    [Parameter(Mandatory)] [string] $ArgumentList,
    [Parameter(Mandatory)] [switch] $PassThru
)

$state = $env:WINDOWS_STATE
$log = [Collections.Generic.List[string]]::new()
$views = 'SOFTWARE', 'SOFTWARE\WOW6432Node'

function Get-EntryPath([string] $View, [string] $Code) { "$View\Microsoft\Windows\CurrentVersion\Uninstall\$Code" }

function Get-PackedCode([string] $Code) {
    $digits = $Code -replace '[{}-]'
    -join $digits[7..0 + 11..8 + 15..12 + (8..15).ForEach({ 2 * $_ + 1; 2 * $_ })]
}

function Get-Installed {
    $keys = [StandInRegistry]::Read()
    foreach ($path in $keys.Keys) {
        if ($path -match '\\Uninstall\\(\{.*\})\z' -and $keys[$path]['WindowsInstaller']) {
            @{ Path = $path; Code = $Matches[1]; Name = $keys[$path].DisplayName; Version = $keys[$path].DisplayVersion }
        }
    }
}

# Windows Installer looks at three fields.
function Get-Version([string] $Text) { [version] (("$Text.0.0".Split('.')[0..2]) -join '.') }

function Test-Found([hashtable] $Product, [Collections.IDictionary] $Row) {
    $family = [StandInRegistry]::Read()["SOFTWARE\Classes\Installer\UpgradeCodes\$(Get-PackedCode $Row.UpgradeCode)"]
    if (-not $family -or -not $family.ContainsKey((Get-PackedCode $Product.Code))) { return $false }
    $version = Get-Version $Product.Version
    $above = -not $Row.VersionMin -or $version.CompareTo((Get-Version $Row.VersionMin)) -ge ($Row.Attributes -band 256 ? 0 : 1)
    $below = -not $Row.VersionMax -or $version.CompareTo((Get-Version $Row.VersionMax)) -le ($Row.Attributes -band 512 ? 0 : -1)
    $above -and $below
}

function Remove-Product([hashtable] $Product) {
    [StandInRegistry]::Write($Product.Path, $null)
    $folder = "$state/C/Program Files/$($Product.Name)"
    if ([IO.Directory]::Exists($folder)) { [IO.Directory]::Delete($folder, $true) }
}

# The cause comes a little before the first `Return value 3`, and a long rollback after it.
function Write-Failure([string] $Cause) {
    $log.Add($Cause)
    $log.Add('MSI (s) (A4:10) [09:41:07:120]: Note: 1: 2205 2:  3: Error ')
    $log.Add("MSI (s) (A4:10) [09:41:07:121]: User policy value 'DisableRollback' is 0")
    $log.Add('Action ended 9:41:07: InstallFinalize. Return value 3.')
    foreach ($step in 1..80) { $log.Add("MSI (s) (A4:10) [09:41:08:000]: Rolling back step $step") }
    $log.Add('Action ended 9:41:08: INSTALL. Return value 3.')
    1603
}

function Install-Package([string] $File, [hashtable] $Properties) {
    if (-not [IO.File]::Exists($File)) { return 1619 }
    try { $package = ConvertFrom-Json ([IO.File]::ReadAllText($File)) -AsHashtable } catch { return 1620 }
    $name, $version, $code = $package.Property['ProductName', 'ProductVersion', 'ProductCode']
    $installed = @(Get-Installed)
    $same = $installed.Where({ $_.Code -eq $code -and $_.Version -ne $version })
    if ($same -and -not ($Properties['REINSTALL'] -and $Properties['REINSTALLMODE'] -match 'v')) { return 1638 }

    $replaced = @()
    foreach ($row in $package['Upgrade']) {
        $found = @($installed.Where({ $_.Code -ne $code -and (Test-Found $_ $row) }))
        if ($found -and $row.Attributes -band 2) { return Write-Failure "Product: $name -- A newer version is already installed." }
        $replaced += $found
    }
    if ($package['RemovesFirst']) { $replaced.ForEach({ Remove-Product $_ }) }
    if ($package['Fails']) {
        $cause = $package.Fails
        foreach ($key in $Properties.Keys) { $cause = $cause.Replace("[$key]", $Properties[$key]) }
        return Write-Failure $cause
    }

    $replaced.ForEach({ Remove-Product $_ })
    if (-not $package['Unlisted']) {
        $entry = @{ DisplayName = $name; DisplayVersion = $version; WindowsInstaller = 1; InstallDate = [datetime]::Now.ToString('yyyyMMdd') }
        [StandInRegistry]::Write((Get-EntryPath $views[[int] [bool] $package['Is32Bit']] $code), $entry)
    }
    $familyPath = "SOFTWARE\Classes\Installer\UpgradeCodes\$(Get-PackedCode $package.Property.UpgradeCode)"
    $family = ([StandInRegistry]::Read()[$familyPath] ?? @{}).Clone()
    $family[(Get-PackedCode $code)] = ''
    [StandInRegistry]::Write($familyPath, $family)
    $folder = [IO.Directory]::CreateDirectory("$state/C/Program Files/$name").FullName
    [IO.File]::WriteAllText("$folder/VERSION", $version)
    [IO.File]::WriteAllText("$folder/properties.json", (ConvertTo-Json $Properties))
    $package['ExitCode'] ?? 0
}

function Uninstall-Product([string] $Code) {
    $product = @(Get-Installed).Where({ $_.Code -eq $Code })
    if (-not $product) { return 1605 }
    Remove-Product $product[0]
    0
}

# Gives the next scripted code, or nothing for a call that is to run.
function Pop-ExitCode {
    $file = "$state/msiexec/exit-codes"
    if (-not [IO.File]::Exists($file)) { return }
    $next, $rest = [IO.File]::ReadAllText($file).Trim() -split '\s+', 2
    [IO.File]::WriteAllText($file, "$rest")
    if ($next -and $next -ne 'run') { [int] $next }
}

function Invoke-Msiexec {
    [IO.File]::AppendAllText("$state/msiexec/calls.log", "$ArgumentList`n")
    # The real one would show a window, or reboot.
    $property = ' (?<name>[A-Za-z_][\w.]*)=(?:"(?<value>(?:[^"]|"")*)"|(?<value>[^"\s]+))'
    $call = [regex]::Match($ArgumentList, "\A(?:/i `"(?<file>[^`"]+)`"|/x (?<code>\{[0-9A-F-]{36}\})) /qn /norestart /l\*v `"(?<log>[^`"]+)`"(?:$property)*\z")
    if (-not $call.Success) { return 1639 }
    $properties = @{}
    for ($index = 0; $index -lt $call.Groups['name'].Captures.Count; $index++) {
        $properties[$call.Groups['name'].Captures[$index].Value] = $call.Groups['value'].Captures[$index].Value.Replace('""', '"')
    }

    $log.Add('=== Verbose logging started: 1/2/2026  9:41:05  Build type: SHIP UNICODE 5.00.10011.00 ===')
    $log.Add("MSI (s) (A4:10) [09:41:05:300]: Command Line: $($properties.Keys.ForEach({ "$_=$($properties[$_])" }))")
    foreach ($key in $properties.Keys) {
        $log.Add("MSI (s) (A4:10) [09:41:05:310]: PROPERTY CHANGE: Adding $key property. Its value is '$($properties[$key])'.")
    }
    $code = Pop-ExitCode
    if ($null -eq $code) {
        $mutex = [StandInMutex]::new($false, 'Global\_MSIExecute')
        $code = 1618
        if ($mutex.WaitOne(3000)) {
            $code = $call.Groups['file'].Success ? (Install-Package $call.Groups['file'].Value $properties) : (Uninstall-Product $call.Groups['code'].Value)
            $mutex.ReleaseMutex()
        }
    }
    foreach ($key in $properties.Keys) { $log.Add("Property(S): $key = $($properties[$key])") }
    $log.Add("MSI (c) (30:78) [09:41:09:000]: MainEngineThread is returning $code")

    $encoding = [IO.File]::Exists("$state/msiexec/ansi-log") ? [Text.Encoding]::Latin1 : [Text.Encoding]::Unicode
    [IO.File]::WriteAllText($call.Groups['log'].Value, ($log -join "`r`n") + "`r`n", $encoding)
    $code
}

# The exit code is not there until it has been waited for.
[pscustomobject]@{ Handle = 4; ExitCode = $null; Pending = [int] (Invoke-Msiexec) } |
    Add-Member -PassThru -MemberType ScriptMethod -Name WaitForExit -Value { $this.ExitCode = $this.Pending }
