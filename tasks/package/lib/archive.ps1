# Reads an MSI file's own tables, without running any of it.

# Gives File, Name, Version, Key (the product code), Upgrades and ReinstallMode, or nothing if it is
# no MSI package.
function Read-Archive([string] $File) {
    $readOnly = 0
    $installer = New-Object -ComObject WindowsInstaller.Installer
    $database = $null
    try {
        $database = $installer.OpenDatabase($File, $readOnly)
        $properties = [hashtable]::new([StringComparer]::Ordinal)
        foreach ($row in @(Read-MsiTable $database 'Property' 'Property', 'Value')) { $properties[$row['Property']] = $row['Value'] }
        $upgrades = @()
        if (@(Read-MsiTable $database '_Tables' 'Name' | ForEach-Object { $_['Name'] }) -ccontains 'Upgrade') {
            $upgrades = @(Read-MsiTable $database 'Upgrade' 'UpgradeCode', 'VersionMin', 'VersionMax', 'Attributes')
        }
    } catch {
        # Windows Installer's errors tell only which method was called.
        return
    } finally {
        Close-ComObject $database
        Close-ComObject $installer
    }
    if (-not ($properties['ProductName'] -and $properties['ProductVersion'] -and $properties['ProductCode'])) { return }
    @{
        File          = $File
        Name          = $properties['ProductName'].Trim()
        Version       = $properties['ProductVersion'].Trim()
        Key           = $properties['ProductCode']
        Upgrades      = $upgrades
        ReinstallMode = [string] $properties['REINSTALLMODE']
    }
}

# Gives each row as text by column.
function Read-MsiTable([object] $Database, [string] $Table, [string[]] $Columns) {
    $view = $Database.OpenView('SELECT `' + ($Columns -join '`, `') + '` FROM `' + $Table + '`')
    try {
        $null = $view.Execute()
        while ($null -ne ($record = $view.Fetch())) {
            $row = @{}
            for ($index = 0; $index -lt $Columns.Length; $index++) { $row[$Columns[$index]] = [string] $record.StringData($index + 1) }
            Close-ComObject $record
            $row
        }
        $null = $view.Close()
    } finally {
        Close-ComObject $view
    }
}

# The file stays open until every object that came from it is released.
function Close-ComObject([object] $Object) {
    if ($null -ne $Object -and [Runtime.InteropServices.Marshal]::IsComObject($Object)) {
        $null = [Runtime.InteropServices.Marshal]::ReleaseComObject($Object)
    }
}

# Whether installing the archive takes an installed product away, by the archive's Upgrade table.
# Languages and conditions are not looked at, so this errs towards yes.
function Test-Replaces([hashtable] $Archive, [hashtable] $Product) {
    $Archive.Key -eq $Product.Key -or @(Get-UpgradeEffect $Archive $Product) -contains 'removes'
}

# Whether the archive can be installed straight over a newer product. One that detects the product
# does so to refuse it. And unless every file is overwritten, Windows Installer first decides to keep
# the newer files, and then removes them with their product.
function Test-DowngradesInPlace([hashtable] $Archive, [hashtable] $Product, [hashtable[]] $Properties) {
    $mode = $Archive.ReinstallMode
    foreach ($property in $Properties) { if ($property.Name -eq 'REINSTALLMODE') { $mode = $property.Value } }
    $effects = @(Get-UpgradeEffect $Archive $Product)
    $Archive.Key -ne $Product.Key -and $effects -contains 'removes' -and $effects -notcontains 'detects' -and $mode -match '[ad]'
}

# Gives `removes` or `detects` for each row of the archive's Upgrade table that finds the product.
function Get-UpgradeEffect([hashtable] $Archive, [hashtable] $Product) {
    $onlyDetect, $minInclusive, $maxInclusive = 2, 256, 512
    foreach ($row in $Archive.Upgrades) {
        $flags = [int] $row['Attributes']
        $family = @(Get-RegistryValueName "SOFTWARE\Classes\Installer\UpgradeCodes\$(Format-PackedCode $row['UpgradeCode'])")
        if ($family -notcontains (Format-PackedCode $Product.Key)) { continue }
        if ($row['VersionMin']) {
            $order = Compare-Version $Product.Version $row['VersionMin'] 3
            if ($order -eq -1 -or ($order -eq 0 -and -not ($flags -band $minInclusive))) { continue }
        }
        if ($row['VersionMax']) {
            $order = Compare-Version $Product.Version $row['VersionMax'] 3
            if ($order -eq 1 -or ($order -eq 0 -and -not ($flags -band $maxInclusive))) { continue }
        }
        if ($flags -band $onlyDetect) { 'detects' } else { 'removes' }
    }
}

# In its own keys, Windows Installer spells a GUID as its bytes, each with its two digits swapped.
function Format-PackedCode([guid] $Code) {
    [BitConverter]::ToString($Code.ToByteArray()) -replace '(.)(.)-?', '$2$1'
}
