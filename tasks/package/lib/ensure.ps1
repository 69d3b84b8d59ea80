# The task `package` for the driver: what is installed, and whether that will do.
#
# A caller passes a request (see init.ps1) to Invoke-PackageRequest. Up to the short circuit only the
# registry is read, and change.ps1, which has the driver's other functions, is not even loaded.

. Import-Library 'volley/parameters.ps1', 'volley/registry.ps1', 'volley/reboot.ps1', 'volley/locks.ps1'
. Import-Library 'package/request.ps1', 'package/versions.ps1', 'package/products.ps1', 'volley/driver.ps1'

function Invoke-PackageRequest([hashtable] $Want) {
    $Task.Fields = [ordered]@{ status = $null; version = $null; old_version = $null; reboot_required = $false; packages = @() }
    Assert-RequestScope $Want
    Assert-Request $Want
    Assert-RequestLimits $Want
    Invoke-PackageDriver $Want
}

function Invoke-PackageDriver([hashtable] $Want) {
    $steps = @{
        Observe = 'Get-PackageState'; Compare = 'Compare-Package'; Libraries = 'package/change.ps1'
        Check = 'Add-ChangeChecks'; GetLock = 'Get-InstallerLock'; Prepare = 'Save-Source'
        Apply = 'Set-Package'; Unverified = 'Stop-Unverified'
    }
    # The first attempt that needs the source fills these in.
    $Want.SourceFolder, $Want.Archive = $null, $null
    try {
        Invoke-Driver $steps $Want $Want.LockTimeout
    } finally {
        if ($Want.SourceFolder) {
            . Import-Library 'volley/scratch.ps1'
            Remove-PrivateFolder $Want.SourceFolder
        }
    }
}

function Get-PackageState([hashtable] $Want) {
    $state = if (-not $Want.HasManager) { @{} } elseif ($Attempt.Applied) { Get-StateAfter $Want } else { Get-StateBefore $Want }
    $state.Claim = 'package'
    $state
}

function Compare-Package([hashtable] $Want, [hashtable] $State) {
    $outcome = if ($Want.HasManager) { Get-SettledOutcome $Want $State }
    if ($outcome) { return $outcome }
    if ($Attempt.Prepared) { return Get-PackageChange $Want $State }
    # Only the source can tell the rest.
    New-Change "$($Want.Action) $($Want.Name)" ''
}

# Looks, and reports what it saw. Gives All products, the Matching ones of the request's name, and
# the Product that is reported: of several, the wanted version comes first, then the highest.
function Get-State([hashtable] $Want) {
    if ([Environment]::Is64BitOperatingSystem -and -not [Environment]::Is64BitProcess) {
        Stop-Task 'package-query-failed' ('Could not read the package database: a 32-bit PowerShell does not see ' +
            "64-bit products. Have the target's tasks run by the 64-bit one.")
    }
    try {
        $all = @(Get-Product)
    } catch {
        Stop-Task 'package-query-failed' "Could not read the package database: $(Get-Reason $_). Fix it on the target first."
    }
    $matching = @($all | Where-Object { Test-SameName $_.Name $Want.Name })
    $product = Select-Product $matching $Want.Version
    if (-not $product) { $product = Select-Product $matching '' }
    Set-ReportedProduct $product
    $Task.Fields['reboot_required'] = [bool] (Get-RebootReason)
    @{ All = $all; Matching = $matching; Product = $product }
}

function Set-ReportedProduct([hashtable] $Product) {
    $Task.Fields['status'] = 'uninstalled'
    $Task.Fields['version'] = $null
    if (-not $Product) { return }
    $Task.Fields['status'] = 'installed'
    if ($Product.Version) { $Task.Fields['version'] = $Product.Version }
}

function Clear-ReportedProduct {
    $Task.Fields['status'] = $null
    $Task.Fields['version'] = $null
}

# As Get-State, with InFlux set if a running transaction may yet undo what was seen. Windows Installer
# writes a product's entry before it has finished, and an upgrade leaves a while with no entry.
function Get-StateBefore([hashtable] $Want) {
    $ours = Get-ProductMutexName $Want.Name
    $wasHeld = Test-MutexHeld $ours
    $state = Get-State $Want
    $state.InFlux = $wasHeld -or (Test-MutexHeld $ours)
    # Another program's installation does not tell its product, but cannot have written an old entry.
    $today = [datetime]::Now.ToString('yyyyMMdd', [Globalization.CultureInfo]::InvariantCulture)
    if ($state.Product -and $state.Product.Date -eq $today -and (Test-MutexHeld $InstallerMutex)) { $state.InFlux = $true }

    if ($state.InFlux) { Clear-ReportedProduct }
    $Task.Fields['old_version'] = $Task.Fields['version']
    $state
}

# Gives `shop 1.0`, or `shop` for an entry with no version.
function Format-Product([hashtable] $Want, [hashtable] $Product) { "$($Want.Name) $($Product.Version)".Trim() }

function Format-Entries([hashtable[]] $Products) {
    $entries = foreach ($product in $Products) { "$($product.Version) ($($product.Key))".Trim() }
    @($entries) -join ', '
}

function Add-SeveralWarning([hashtable] $Want, [hashtable] $State) {
    if ($State.Matching.Count -lt 2) { return }
    Add-Warning "$($State.Matching.Count) products are named $($Want.Name): $(Format-Entries $State.Matching)"
}

# Refuses a name that stands for an installed product, which would stay as it is: its product code,
# a pattern, or its name with the version.
function Assert-NoLookalike([hashtable] $Want, [hashtable] $State) {
    $pattern = '\A' + [regex]::Escape($Want.Name).Replace('\*', '.*').Replace('\?', '.') + '\z'
    foreach ($product in $State.All) {
        $spellings = @($product.Name, "$($product.Name) $($product.Version)", "$($product.Name)-$($product.Version)")
        if ($product.IsMsi) { $spellings += $product.Key }
        if (-not ($spellings -match $pattern)) { continue }
        $installed = "$($product.Name) $($product.Version)".Trim()
        Stop-Invalid 'name' ("must be a package's exact name, and '$($Want.Name)' only resembles the installed $installed; " +
            "use $($product.Name), with any version in version")
    }
}

# Gives the outcome if the request needs nothing done and no source read.
function Get-SettledOutcome([hashtable] $Want, [hashtable] $State) {
    $product = $State.Product
    if (-not $product) {
        if ($Want.Action -eq 'install') { return }
        Assert-NoLookalike $Want $State
        if ($Want.Action -eq 'upgrade') { return "$($Want.Name) is not installed, so there is nothing to upgrade" }
        return "$($Want.Name) is not installed"
    }

    $fits = Test-VersionFits $product.Version $Want.Version
    if ($Want.Action -eq 'status') {
        if (-not $fits) { Add-Warning "the installed version is not the $($Want.Version) that was named" }
        "$(Format-Product $Want $product) is installed"
    } elseif ($Want.Action -eq 'uninstall') {
        if ($fits) { return }
        $staying = $product.Version
        if (-not $staying) { $staying = 'one with no version' }
        "$($Want.Name) $($Want.Version) is not installed; $staying stays"
    } else {
        if ($Want.Newest -or -not $fits) { return }
        if ($Want.Source -and -not $Want.Version) {
            Add-Warning 'source was not read, as any version will do; set version, or latest for the one in source'
        }
        "$(Format-Product $Want $product) is already installed"
    }
    Add-SeveralWarning $Want $State
}
