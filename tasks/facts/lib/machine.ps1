# Finds `networking`, `memory` and `processors`, in Facter's structure and spelling.

$WmiSeconds = 30

# Gives nothing, with a warning, if WMI does not answer. It refuses most users who log in over the network.
function Read-Wmi([string] $Class, [string[]] $Properties, [string] $Missing) {
    try {
        Get-CimInstance -ClassName $Class -Property $Properties -OperationTimeoutSec $WmiSeconds
    } catch {
        Add-Warning "$Missing left out, as WMI did not answer ($(Get-Reason $_)); log in as an administrator"
    }
}

function Format-Hundredths([double] $Number) { $Number.ToString('0.00', [Globalization.CultureInfo]::InvariantCulture) }

function Format-Bytes([long] $Bytes) {
    $text = "$Bytes bytes"
    $scaled = [double] $Bytes
    foreach ($unit in 'KiB', 'MiB', 'GiB', 'TiB', 'PiB') {
        if ([Math]::Round($scaled, 2) -lt 1024) { break }
        $scaled /= 1024
        $text = "$(Format-Hundredths $scaled) $unit"
    }
    $text
}

function Get-MemoryFacts {
    $system = Read-Wmi 'Win32_OperatingSystem' 'TotalVisibleMemorySize', 'FreePhysicalMemory' 'memory is'
    if (-not $system -or -not $system.TotalVisibleMemorySize) { return @{} }
    $total = [long] $system.TotalVisibleMemorySize * 1KB
    $available = [long] $system.FreePhysicalMemory * 1KB
    $used = $total - $available
    @{
        system = [ordered]@{
            available       = Format-Bytes $available
            available_bytes = $available
            capacity        = "$(Format-Hundredths ($used / $total * 100))%"
            total           = Format-Bytes $total
            total_bytes     = $total
            used            = Format-Bytes $used
            used_bytes      = $used
        }
    }
}

# $Architecture is in Windows' own spelling.
function Get-ProcessorFacts([string] $Architecture) {
    $isa = $Architecture -replace '\AAMD64\z', 'x64'
    $sockets = @(Read-Wmi 'Win32_Processor' 'Name', 'NumberOfCores', 'NumberOfLogicalProcessors' "the processors' models and cores are")
    $count, $cores = 0, 0
    foreach ($socket in $sockets) {
        $count += [int] $socket.NumberOfLogicalProcessors
        $cores += [int] $socket.NumberOfCores
    }
    if (-not $count -or -not $cores) { return [ordered]@{ count = [Environment]::ProcessorCount; isa = $isa } }
    [ordered]@{
        cores         = [int] $sockets[-1].NumberOfCores
        count         = $count
        isa           = $isa
        models        = @($sockets | ForEach-Object { [string] $_.Name })
        physicalcount = $sockets.Count
        threads       = [int] [Math]::Max(1.0, [Math]::Floor([double] $count / $cores))
    }
}

# Whether other networks can reach the address.
function Test-Routable([string] $Address) { $Address -notmatch '\A(127\.|169\.254\.|::1\z|fe[89ab].:|f[cd]..:)' }

function New-Binding([byte[]] $Bytes, [int] $Prefix) {
    $mask, $network = [byte[]]::new($Bytes.Length), [byte[]]::new($Bytes.Length)
    for ($at = 0; $at -lt $Bytes.Length; $at++) {
        $mask[$at] = (0xFF00 -shr [Math]::Min(8, [Math]::Max(0, $Prefix - 8 * $at))) -band 0xFF
        $network[$at] = $Bytes[$at] -band $mask[$at]
    }
    $binding = [ordered]@{
        address = [Net.IPAddress]::new($Bytes).ToString()
        netmask = [Net.IPAddress]::new([byte[]] $mask).ToString()
        network = [Net.IPAddress]::new([byte[]] $network).ToString()
    }
    if ($Bytes.Length -eq 4) { return $binding }
    $binding['scope6'] = switch -Regex ($binding['address']) {
        '\Afe[89ab].:' { 'link' }
        '\Afe[c-f].:' { 'site' }
        '\A::1\z' { 'host' }
        default { 'global' }
    }
    $binding
}

# An interface's main address is its first that other networks can reach, or else its first.
function Get-InterfaceFacts([Net.NetworkInformation.NetworkInterface] $Adapter) {
    $facts = [ordered]@{}
    $properties = $Adapter.GetIPProperties()
    $all = @($properties.UnicastAddresses | ForEach-Object { New-Binding $_.Address.GetAddressBytes() $_.PrefixLength })
    foreach ($suffix in '', '6') {
        $bindings = @($all | Where-Object { $_.Contains('scope6') -eq ($suffix -eq '6') })
        if ($bindings.Count -eq 0) { continue }
        $main = (@($bindings | Where-Object { Test-Routable $_['address'] }) + $bindings)[0]
        $facts["bindings$suffix"] = $bindings
        $facts["ip$suffix"] = $main['address']
        $facts["netmask$suffix"] = $main['netmask']
        $facts["network$suffix"] = $main['network']
        if ($suffix) { $facts['scope6'] = $main['scope6'] }
    }
    $mac = [BitConverter]::ToString($Adapter.GetPhysicalAddress().GetAddressBytes()).Replace('-', ':')
    if ($mac) { $facts['mac'] = $mac }
    if ($facts.Contains('ip')) {
        $facts['mtu'] = $properties.GetIPv4Properties().Mtu
    } elseif ($facts.Contains('ip6')) {
        $facts['mtu'] = $properties.GetIPv6Properties().Mtu
    }
    $facts
}

# Like Facter, it reports the wired and wireless adapters that are up, and takes the first with a
# routable address for the primary one.
function Get-NetworkingFacts([string] $Hostname, [string] $Domain) {
    $interfaces = [ordered]@{}
    $primary = $null
    try {
        foreach ($adapter in [Net.NetworkInformation.NetworkInterface]::GetAllNetworkInterfaces()) {
            if ("$($adapter.OperationalStatus)" -ne 'Up' -or "$($adapter.NetworkInterfaceType)" -notin 'Ethernet', 'Wireless80211') { continue }
            $found = Get-InterfaceFacts $adapter
            $interfaces[$adapter.Name] = $found
            if (-not $Domain) { $Domain = $adapter.GetIPProperties().DnsSuffix }
            $routable = @($found['ip'], $found['ip6'] | Where-Object { $_ -and (Test-Routable $_) })
            if (-not $primary -and $routable) { $primary = $adapter.Name }
        }
    } catch {
        Add-Warning "not every network interface could be read: $(Get-Reason $_)"
    }
    $facts = [ordered]@{}
    if ($Domain) { $facts['domain'] = $Domain }
    $facts['fqdn'] = "$Hostname.$Domain".TrimEnd('.')
    $facts['hostname'] = $Hostname
    if ($interfaces.psbase.Count -gt 0) { $facts['interfaces'] = $interfaces }
    if (-not $primary) { return $facts }
    foreach ($fact in $interfaces[$primary].GetEnumerator()) {
        if ($fact.Key -notlike 'bindings*') { $facts[$fact.Key] = $fact.Value }
    }
    $facts['primary'] = $primary
    $facts
}
