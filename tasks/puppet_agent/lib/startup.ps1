# Keeps an installation from changing how the agent's services start. Needs registry.ps1 and services.ps1.
#
# The vendors' installers make both services anew. pxp-agent becomes Manual. puppet becomes what
# PUPPET_AGENT_STARTUP_MODE says, or else what that said the last time, which they keep in the registry.

$StartupModeKey = 'SOFTWARE\Puppet Labs\PuppetInstaller'
if ([Environment]::Is64BitOperatingSystem) { $StartupModeKey = 'SOFTWARE\WOW6432Node\Puppet Labs\PuppetInstaller' }
$StartupModeValue = 'RememberedPuppetAgentStartupMode'

function Read-RememberedMode { [string] (Read-RegistryKey $StartupModeKey $StartupModeValue)[$StartupModeValue] }

# Gives Service, StartType and IsDelayed for each of the services that exists.
function Get-Startup([string[]] $Services) {
    foreach ($service in $Services) {
        $startType = Get-StartType $service
        if (-not $startType) { continue }
        $isDelayed = (Read-RegistryKey "$ServicesKey\$service" 'DelayedAutostart')['DelayedAutostart'] -eq 1
        @{ Service = $service; StartType = $startType; IsDelayed = $isDelayed }
    }
}

# Gives those of the entries from Get-Startup whose service now starts in another way.
function Select-ChangedStartup([object[]] $Entries) {
    foreach ($entry in $Entries) {
        $now = Get-Startup $entry.Service
        if ($now -and ($now.StartType -ne $entry.StartType -or ($entry.IsDelayed -and -not $now.IsDelayed))) { $entry }
    }
}

# Throws if the service does not have the start type afterwards.
function Set-StartType([string] $Service, [string] $StartType) {
    if ((Get-StartType $Service) -eq $StartType) { return }
    $reason = 'Windows reported success, but nothing changed'
    try { Set-Service -Name $Service -StartupType $StartType } catch { $reason = Get-Reason $_ }
    if ((Get-StartType $Service) -ne $StartType) { throw $reason }
}

# Puts back what an upgrade's record says that it found. Tries all, and gives a phrase for each failure.
function Restore-Startup([object] $Record) {
    foreach ($entry in @(Select-ChangedStartup $Record.Startup)) {
        try {
            Set-StartType $entry.Service $entry.StartType
            # Windows PowerShell's Set-Service cannot set this. It matters only at boot, when Windows reads it.
            if ($entry.IsDelayed) { Set-RegistryValue "$ServicesKey\$($entry.Service)" 'DelayedAutostart' 1 }
        } catch {
            "could not make $($entry.Service) $($entry.StartType) again: $(Get-Reason $_)"
        }
    }
    # Otherwise the mode that the task chose for this installation would decide the next one by any other tool.
    if ($null -eq $Record.RememberedMode -or (Read-RememberedMode) -eq $Record.RememberedMode) { return }
    try { Set-RegistryValue $StartupModeKey $StartupModeValue $Record.RememberedMode } catch {
        "could not put back the installer's ${StartupModeValue}: $(Get-Reason $_)"
    }
}
