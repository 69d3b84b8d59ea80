# The way in to installing an agent on Windows: looks at what is installed, and ends there if that
# will do. Up to there nothing is fetched or changed. Needs package's ensure.ps1.

. Import-Library 'puppet_agent/home.ps1', 'puppet_agent/collection.ps1', 'puppet_agent/record.ps1'

# The names in the list of installed programs, and those that the same agents have on Linux.
$AgentProducts = [ordered]@{
    'Puppet Agent (64-bit)'  = 'puppet-agent'
    'OpenVox Agent (64-bit)' = 'openvox-agent'
    'Puppet Agent'           = 'puppet-agent'
    'OpenVox Agent'          = 'openvox-agent'
}

function Invoke-AgentRequest([hashtable] $Asked) {
    $Task.Fields = [ordered]@{ status = $null; version = $null; old_version = $null; reboot_required = $false; package = $null }
    # This is empty for a nightly collection, whose builds can already have the number of the next series.
    $Asked.Series = $Asked.Collection -replace '\A.*[^0-9]'
    Assert-AgentRequest $Asked
    if (-not (Read-UnreportedUpgrade)) {
        $agent = Get-Agent
        $Task.Fields['old_version'] = $Task.Fields['version']
        $outcome = Get-AgentSettledOutcome $Asked $agent
        if ($outcome) { return $outcome }
    }
    . Import-Library 'volley/checks.ps1', 'package/change.ps1', 'puppet_agent/install.ps1'
    Invoke-AgentChange $Asked
}

# Looks, and reports what it saw. Gives InFlux, and if there is an agent its Name, Package and Version.
function Get-Agent {
    $before = $Task.Fields['old_version']
    $all = (Get-State @{ Name = ''; Version = '' }).All
    $agent = @{ Name = $null; Package = $null; Version = $null; InFlux = $false }
    foreach ($productName in $AgentProducts.Keys) {
        if (Test-MutexHeld (Get-ProductMutexName $productName)) { $agent.InFlux = $true }
        if ($agent.Name -or -not ($all | Where-Object { Test-SameName $_.Name $productName })) { continue }
        $state = Get-StateBefore @{ Name = $productName; Version = '' }
        if ($state.InFlux) { $agent.InFlux = $true }
        if (-not $state.Product) { continue }
        $agent.Name, $agent.Package, $agent.Version = $productName, $AgentProducts[$productName], $state.Product.Version
    }
    $Task.Fields['old_version'] = $before
    $Task.Fields['package'] = $agent.Package
    if ($agent.InFlux) { Clear-ReportedProduct }
    $agent
}

# Gives the outcome if the request is met.
function Get-AgentSettledOutcome([hashtable] $Asked, [hashtable] $Agent) {
    if ($Agent.InFlux -or -not $Agent.Name) { return }
    $other = $Asked.Collection -and ($Asked.Collection -like 'openvox*') -ne ($Agent.Package -eq 'openvox-agent')
    if ($Asked.Version) {
        if ($Asked.Version -ceq 'latest' -or $other) { return }
        if (-not (Test-VersionFits $Agent.Version $Asked.Version) -and $Asked.Version -cne (Read-AgentVersion)) { return }
    }
    if ($other -or ($Asked.Series -and $Agent.Version -notlike "$($Asked.Series).*")) {
        Add-Warning "$($Asked.Collection) was not installed, as the agent that is there will do; set version to one of $($Asked.Collection) to replace it"
    }
    Add-StopServiceWarning $Asked
    "$($Agent.Package) $($Agent.Version) is already installed"
}

# For a run that has not changed the agent.
function Add-StopServiceWarning([hashtable] $Asked) {
    if (-not $Asked.StopService) { return }
    . Import-Library 'volley/services.ps1'
    if ((Get-ServiceState 'puppet').State -eq 'running') {
        Add-Warning 'puppet still runs, as stop_service applies only after an installation; the task service can stop it'
    }
}
