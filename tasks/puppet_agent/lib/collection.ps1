# Checks a request, and knows the vendors' names: a collection's product, and its MSI file's address.

function Assert-AgentRequest([hashtable] $Asked) {
    Assert-RequestVersion @{ Action = 'install'; Version = $Asked.Version }
    Assert-AgentSource 'windows_source' $Asked.WindowsSource
    Assert-AgentSource 'absolute_source' $Asked.AbsoluteSource
    if ($Asked.AbsoluteSource -and ($Asked.WindowsSource -or $Asked.OtherSources)) {
        Stop-Invalid 'absolute_source' 'takes the place of apt_source, yum_source, windows_source and mac_source; leave out one or the other'
    }
    Assert-AgentLogin $Asked
    Use-ParameterName 'install_options' { $null = Read-MsiProperties $Asked.Options }
    if ($Asked.StopService -and $Asked.Options -match '(\A|\s)PUPPET_AGENT_STARTUP_MODE=(?!"?Disabled\b)') {
        Stop-Invalid 'install_options' 'sets a PUPPET_AGENT_STARTUP_MODE that stop_service would undo; leave out one or the other'
    }
}

function Assert-AgentLogin([hashtable] $Asked) {
    if ($Asked.Username -cmatch '[^!-~]|:') { Stop-Invalid 'username' 'must be ASCII without spaces or colons' }
    if ($Asked.Password -cmatch '[^!-~]') { Stop-Invalid 'password' 'must be ASCII without spaces' }
    $mirror = $Asked.AbsoluteSource + $Asked.WindowsSource
    if ($Asked.Password -and $Asked.Collection -notlike 'puppetcore*' -and -not $Asked.OtherSources) {
        if (-not $mirror) { Stop-Invalid 'password' 'is for a mirror or a puppetcore collection; name one of those, or leave it out' }
        if (-not (Test-TakesLogin $mirror)) { Stop-Invalid 'password' 'is of no use with a path, or with a URL that has a login of its own; leave it out' }
    }
}

function Test-TakesLogin([string] $Source) { $Source -cmatch '\Ahttps?://[^/@]*(/|\z)' }

# Gives the source with the login, if there is one and the source can take it.
function Add-Login([hashtable] $Asked, [string] $Source) {
    if (-not $Asked.Password -or -not (Test-TakesLogin $Source)) { return $Source }
    $scheme, $rest = $Source -split '://', 2
    if ($scheme -eq 'http') { Add-Warning 'the password went over http://, where anyone on the way can read it; use https://' }
    "${scheme}://" + [uri]::EscapeDataString($Asked.Username) + ':' + [uri]::EscapeDataString($Asked.Password) + "@$rest"
}

# Bolt's mirrors are often plain HTTP, and one checksum cannot cover a fleet, so none is demanded.
function Assert-AgentSource([string] $Parameter, [string] $Source) {
    if ($Source) { Use-ParameterName $Parameter { Assert-RequestSource @{ Source = $Source; Sha256 = '0' * 64 } } }
}

# Runs a check of package's on a parameter that has another name here.
function Use-ParameterName([string] $Parameter, [scriptblock] $Check) {
    try { & $Check } catch {
        if (-not $Task.Error) { throw }
        Stop-Invalid $Parameter ($Task.Error.msg -replace '\AThe parameter \S+ |\.\z')
    }
}

# Settles the request's Collection, and gives the name of its product.
function Select-Collection([hashtable] $Asked, [hashtable] $Agent) {
    $wantedMajor = $Asked.Version -replace '[^0-9].*'
    $presentMajor = [string] $Agent.Version -replace '[^0-9].*'
    if (-not $Asked.Collection) {
        $Asked.Collection = 'puppet'
        # Upgrading OpenVox must not turn it into Puppet.
        if ($Agent.Package -eq 'openvox-agent') { $Asked.Collection = 'openvox' + @($wantedMajor, $presentMajor -ne '')[0] }
    }
    $series = $Asked.Collection
    if ($series -like 'puppetcore*') {
        if (-not $Asked.Password) { Stop-Invalid 'password' "is needed for $series; give your Puppet Forge API key" }
        if (-not $wantedMajor -and -not $Asked.AbsoluteSource) { Stop-Invalid 'version' "must be named for $series on Windows" }
    }
    # A nightly build of one series can already have the number of the next.
    if ($series -match '([0-9]+)\z') {
        $major = $Matches[1]
        if ($Asked.Version -ceq 'latest') {
            if ([int] "0$presentMajor" -gt [int] $major) {
                Stop-Invalid 'version' "cannot be latest, as all of $series is older than the installed $($Agent.Version); name one"
            }
        } elseif ($Asked.Version -and $wantedMajor -ne $major) {
            Stop-Invalid 'version' "is $($Asked.Version), which $series does not have; correct version or collection"
        }
    }

    $vendor = 'Puppet'
    if ($series -like 'openvox*') { $vendor = 'OpenVox' }
    if ([Environment]::Is64BitOperatingSystem) { "$vendor Agent (64-bit)" } else { "$vendor Agent" }
}

# Gives the URL or path of the MSI file. It may hold a password.
function Get-AgentSource([hashtable] $Asked) {
    $series, $named = $Asked.Collection, ($Asked.Version -replace '\Alatest\z')
    if ($Asked.OtherSources -and -not $Asked.WindowsSource) {
        Add-Warning "this target takes windows_source, which is not set, so it uses the vendor's server and not the mirror"
    }
    $architecture = 'x86'
    if ([Environment]::Is64BitOperatingSystem) { $architecture = 'x64' }
    if ($series -like 'puppetcore*') { return Get-CoreSource $Asked $architecture }
    if ($Asked.AbsoluteSource) { return Add-Login $Asked $Asked.AbsoluteSource }

    $server = 'https://downloads.puppet.com'
    if ($series -like '*-nightly') { $server = 'https://nightlies.puppet.com/downloads' }
    if ($series -like 'openvox*') { $server = 'https://downloads.voxpupuli.org' }
    if ($Asked.WindowsSource) { $server = Add-Login $Asked $Asked.WindowsSource.TrimEnd('/', '\') }
    $folder = "$server/windows/$series"

    if ($series -like 'openvox*') {
        if (-not $named) { $named = Find-NewestOpenVox $Asked $folder $architecture }
        "$folder/openvox-agent-$named-$architecture.msi"
    } elseif ($named) {
        "$folder/puppet-agent-$named-$architecture.msi"
    } else {
        "$folder/puppet-agent-$architecture-latest.msi"
    }
}

function Get-CoreSource([hashtable] $Asked, [string] $Architecture) {
    $address = $Asked.AbsoluteSource
    if (-not $address) {
        $address = $Asked.WindowsSource
        if (-not $address) { $address = 'https://artifacts-puppetcore.puppet.com/v1/download' }
        $policy = Read-RegistryKey 'SYSTEM\CurrentControlSet\Control\Lsa\FipsAlgorithmPolicy' 'Enabled'
        $address += "?type=native&version=$([uri]::EscapeDataString($Asked.Version))&os_name=windows" +
        "&os_version=$((Get-WindowsVersion).Kernel.Split('.')[0])&os_arch=$Architecture&fips=$(Format-Json ($policy['Enabled'] -eq 1))"
        if ($Asked.Version.Split('.').Length -gt 3) { $address += '&dev=true' }
    }
    if (-not (Test-TakesLogin $address)) { Add-Warning 'password was not used, as the source is a path or has a login of its own' }
    Add-Login $Asked $address
}

# OpenVox has no file that stands for its latest, so the folder's listing is read.
function Find-NewestOpenVox([hashtable] $Asked, [string] $Folder, [string] $Architecture) {
    if ($Folder -cmatch '\Ahttps?://') {
        $file = Join-Path $Asked.TaskFolder 'listing.html'
        Save-Url "$Folder/" $file $Asked.Retries
        $listing = [IO.File]::ReadAllText($file)
        [IO.File]::Delete($file)
        $Folder = Format-Url $Folder
    } else {
        $listing = @(Get-ChildItem -LiteralPath $Folder -Name -ErrorAction SilentlyContinue) -join ' '
    }
    $found = [regex]::Matches($listing, "openvox-agent-([0-9]+\.[0-9]+\.[0-9]+)-$Architecture\.msi")
    $newest = Select-Product @(foreach ($one in $found) { @{ Version = $one.Groups[1].Value } }) ''
    if ($newest) { return $newest.Version }
    Stop-Task 'package-not-found' "$Folder lists no openvox-agent for $Architecture. Check windows_source, or name a version." @{ available = @() }
}
