# The task `package::marks`: names files that every installation of a package writes anew.

param([string] $name, [bool] $_noop, [Parameter(Mandatory = $true)] [string] $_installdir)

. (Join-Path $_installdir 'volley/tasks/lib/task.ps1')

Invoke-Task 'volley/registry.ps1', 'package/versions.ps1', 'package/products.ps1', 'package/archive.ps1' {
    $product = Select-Product @(Get-Product | Where-Object { Test-SameName $_.Name $name }) ''
    $Task.Fields = [ordered]@{ paths = @(); version = $null }
    if ($product -and $product.Version) { $Task.Fields['version'] = $product.Version }
    $mark = 'no file'
    if ($product -and $product.IsMsi) {
        # Windows Installer keeps its own copy of each package that it installs.
        $products = 'SOFTWARE\Microsoft\Windows\CurrentVersion\Installer\UserData\S-1-5-18\Products'
        $copy = [string] (Read-RegistryKey "$products\$(Format-PackedCode $product.Key)\InstallProperties" 'LocalPackage')['LocalPackage']
        if ($copy -and (Test-Path -LiteralPath $copy)) { $mark, $Task.Fields['paths'] = $copy, @($copy) }
    }
    "$mark tells when $name was installed"
}
