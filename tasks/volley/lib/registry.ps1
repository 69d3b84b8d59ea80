# Reads and writes HKEY_LOCAL_MACHINE.
#
# It goes through .NET's keys, as Get-ItemProperty fails on a whole key when one value is malformed,
# which installers do leave behind.

$LocalMachine = Get-Item -LiteralPath 'HKLM:\'

function Test-RegistryKey([string] $Path) {
    $key = $LocalMachine.OpenSubKey($Path)
    if ($null -eq $key) { return $false }
    $key.Close()
    $true
}

# Gives the values by name, with null for each that is not there.
function Read-RegistryKey([string] $Path, [string[]] $Names) {
    $values = @{}
    $key = $LocalMachine.OpenSubKey($Path)
    if ($null -eq $key) { return $values }
    try {
        foreach ($valueName in $Names) { $values[$valueName] = $key.GetValue($valueName) }
    } finally {
        $key.Close()
    }
    $values
}

function Get-RegistryKeyName([string] $Path) {
    $key = $LocalMachine.OpenSubKey($Path)
    if ($null -eq $key) { return }
    try { $key.GetSubKeyNames() } finally { $key.Close() }
}

function Get-RegistryValueName([string] $Path) {
    $key = $LocalMachine.OpenSubKey($Path)
    if ($null -eq $key) { return }
    try { $key.GetValueNames() } finally { $key.Close() }
}

# It makes no key, so it does nothing if the key is not there.
function Set-RegistryValue([string] $Path, [string] $ValueName, [object] $Value) {
    $key = $LocalMachine.OpenSubKey($Path, $true)
    if ($null -eq $key) { return }
    try { $key.SetValue($ValueName, $Value) } finally { $key.Close() }
}

# Writes in SOFTWARE\$Key, which goes with the next reboot.
function Set-VolatileValue([string] $Key, [string] $ValueName, [string] $Text) {
    $software = $LocalMachine.OpenSubKey('SOFTWARE', $true)
    try {
        $check = [Microsoft.Win32.RegistryKeyPermissionCheck]::ReadWriteSubTree
        $notes = $software.CreateSubKey($Key, $check, [Microsoft.Win32.RegistryOptions]::Volatile)
        try { $notes.SetValue($ValueName, $Text) } finally { $notes.Close() }
    } finally {
        $software.Close()
    }
}
