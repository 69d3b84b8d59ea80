# The result's `packages`: how the list of installed programs differs after a transaction, or would.

# Gives the products that the target's move would leave.
function Get-PredictedProduct([hashtable] $Before, [hashtable] $Target) {
    $presentGoes = $Target.Move -eq 'uninstall' -or $Target['UninstallsFirst']
    foreach ($product in $Before.All) {
        if ($presentGoes -and $product.Key -eq $Target.Present.Key) { continue }
        if ($Target.Archive -and $product.IsMsi -and (Test-Replaces $Target.Archive $product)) { continue }
        $product
    }
    if ($Target.Archive) { $Target.Archive }
}

# The version of the Archive that has arrived is reported in the dry run's spelling. puppet_agent shares
# the transaction, and has no such field.
function Set-ReportedDifferences([hashtable[]] $Before, [hashtable[]] $After, [hashtable] $Archive) {
    if (-not $Task.Fields.Contains('packages')) { return }
    $gone = @(Select-MissingProduct $Before $After)
    $came = @(Select-MissingProduct $After $Before)
    $names = @($came + $gone | ForEach-Object { $_.Name } | Sort-Object -Unique)
    $Task.Fields['packages'] = @(foreach ($productName in $names) {
            $old = @($gone | Where-Object { Test-SameName $_.Name $productName } | ForEach-Object { $_.Version })
            $new = @($came | Where-Object { Test-SameName $_.Name $productName } | ForEach-Object {
                    $isArchive = $Archive -and $_.Key -eq $Archive.Key -and (Compare-Version $_.Version $Archive.Version) -eq 0
                    if ($isArchive) { $Archive.Version } else { $_.Version }
                })
            if ($old.Count -eq 1 -and $new.Count -eq 1) {
                [ordered]@{ name = $productName; old = $old[0]; new = $new[0] }
                continue
            }
            foreach ($each in $new) { [ordered]@{ name = $productName; old = $null; new = $each } }
            foreach ($each in $old) { [ordered]@{ name = $productName; old = $each; new = $null } }
        })
}

# Gives those of the Products that the Others lack, in that very version.
function Select-MissingProduct([hashtable[]] $Products, [hashtable[]] $Others) {
    $isKnown = @{}
    foreach ($product in $Others) { $isKnown["$($product.Key) $($product.Version)"] = $true }
    foreach ($product in $Products) {
        if (-not $isKnown["$($product.Key) $($product.Version)"]) { $product }
    }
}
