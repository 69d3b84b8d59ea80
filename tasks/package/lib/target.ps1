# Settles exactly what the transaction is to do, and refuses what msiexec cannot do safely.

# Makes every refusal that needs no download.
function Assert-WorthFetching([hashtable] $Want, [hashtable] $Before) {
    if ($Before.Product -and $Want.Version) {
        $order = Compare-Request $Before.Product.Version $Want.Version
        if ($order -eq 1) { Assert-DowngradeAllowed $Want $Before.Product $Want.Version }
        Assert-Msi $Want 'change' $Before.Matching
    }
    if ($Want.Source) { return }
    $wanted = "$($Want.Name) $($Want.Version)".Trim()
    if ($Want.Newest) { $wanted = "the newest $($Want.Name)" }
    $message = "Windows has no repository to take $wanted from. Set source to the URL or path of its MSI file"
    if (-not $Before.Product) { $message += '; if it should be there already, check that name is the one in the list of installed programs' }
    Stop-Task 'package-not-found' "$message." @{ available = @() }
}

# Gives nothing if there is nothing to do. Otherwise: the Move (install, upgrade, downgrade or
# uninstall), its Subject such as `shop 1.0 -> 2.0`, the Present product, the Archive to install,
# whether a downgrade UninstallsFirst, and the names of the Removals that come with it.
function Get-Target([hashtable] $Want, [hashtable] $Before, [hashtable] $Archive) {
    $present = $Before.Product
    if ($Want.Action -eq 'uninstall') {
        $fitting = @($Before.Matching | Where-Object { Test-VersionFits $_.Version $Want.Version })
        Assert-Msi $Want 'uninstall' $fitting
        Assert-Single $Want 'uninstall' $fitting
        return @{ Move = 'uninstall'; Subject = Format-Product $Want $present; Present = $present; Archive = $null; Removals = @() }
    }

    $target = @{ Move = 'install'; Subject = Format-Product $Want $Archive; Present = $present; Archive = $Archive; UninstallsFirst = $false }
    if ($present) {
        $order = Compare-Version $present.Version $Archive.Version
        if ($order -eq 0) { return }
        Assert-Msi $Want 'change' $Before.Matching
        if ($null -eq $order) {
            Stop-Unresolvable $Before.Matching ("There is no telling whether $($Want.Name) '$($Archive.Version)' is newer than " +
                "the installed '$($present.Version)', as only numbers have an order. Uninstall it first.")
        }
        $target.Move = 'upgrade'
        $target.Subject = "$(Format-Product $Want $present) -> $($Archive.Version)"
        if ($order -eq 1) {
            Assert-DowngradeAllowed $Want $present $Archive.Version
            Assert-Single $Want 'downgrade' $Before.Matching
            $target.Move = 'downgrade'
            $target.UninstallsFirst = -not (Test-DowngradesInPlace $Archive $present $Want.Properties)
        }
    }
    $others = @($Before.All | Where-Object { $_.IsMsi -and -not (Test-SameName $_.Name $Want.Name) })
    $target.Removals = @($others | Where-Object { Test-Replaces $Archive $_ } | ForEach-Object { $_.Name } | Sort-Object -Unique)
    $target
}

function Assert-DowngradeAllowed([hashtable] $Want, [hashtable] $Present, [string] $Asked) {
    if ($Want.AllowDowngrade) { return }
    Stop-Task 'downgrade-refused' ("$(Format-Product $Want $Present) is newer than the $Asked that was asked for. " +
        'Set allow_downgrade=true to go back to it.')
}

# Another installer's UninstallString is not run: nothing says that it would not ask questions.
function Assert-Msi([hashtable] $Want, [string] $Verb, [hashtable[]] $Products) {
    $foreign = @($Products | Where-Object { -not $_.IsMsi })
    if ($foreign.Count -eq 0) { return }
    Stop-Unresolvable $Products ("msi cannot $Verb $($Want.Name): Windows Installer did not install $(Format-Entries $foreign). " +
        "Use that program's own installer.")
}

function Assert-Single([hashtable] $Want, [string] $Verb, [hashtable[]] $Products) {
    if ($Products.Count -lt 2) { return }
    Stop-Unresolvable $Products ("msi cannot tell which $($Want.Name) to ${Verb}: $(Format-Entries $Products). " +
        "Uninstall one by its version, or by its code with 'msiexec /x CODE /qn /norestart'.")
}

function Stop-Unresolvable([hashtable[]] $Products, [string] $Message) {
    $entries = @(foreach ($product in $Products) { [ordered]@{ key = $product.Key; version = $product.Version; msi = $product.IsMsi } })
    Stop-Task 'package-unresolvable' $Message @{ entries = $entries }
}
