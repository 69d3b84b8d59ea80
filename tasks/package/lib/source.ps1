# Brings `source` into a private folder, and checks that it is what was asked for.

# Gives the archive (see archive.ps1).
function Get-SourceArchive([hashtable] $Want, [string] $Folder) {
    $isUrl = $Want.Source -cmatch '\Ahttps?://'
    $origin = $Want.Source
    if ($isUrl) { $origin = Format-Url $Want.Source }

    # The name is kept where it is harmless: an update under the same product code needs the old file's.
    $leaf = $origin -replace '\A.*[\\/]'
    if ($leaf -notmatch '\A[A-Za-z0-9][A-Za-z0-9 ()+._-]{0,79}\.msi\z') { $leaf = 'package.msi' }
    $file = Join-Path $Folder $leaf
    if ($isUrl) { Save-Url $Want.Source $file $Want['Retries'] } else { Copy-Source $Want.Source $file }
    if ($Want.Sha256) { Assert-Checksum $file $Want.Sha256.ToLowerInvariant() $origin }

    $archive = Read-Archive $file
    if (-not $archive) { Stop-Task 'source-invalid' "$origin is not a binary .msi package, which msi needs. Check source." }
    if (-not (Test-SameName $archive.Name $Want.Name) -or -not (Test-VersionFits $archive.Version $Want.Version)) {
        $wanted = "$($Want.Name) $($Want.Version)".Trim()
        $message = "$origin holds $($archive.Name) $($archive.Version), not $wanted. Correct source, name or version."
        Stop-Task 'source-mismatch' $message ([ordered]@{ name = $archive.Name; version = $archive.Version })
    }
    # puppet_agent can ask for any version of one series.
    if ($Want['Series'] -and $archive.Version -notlike "$($Want.Series).*") {
        $message = "$origin holds $($archive.Name) $($archive.Version), which is not of series $($Want.Series). Correct the source or collection."
        Stop-Task 'source-mismatch' $message ([ordered]@{ name = $archive.Name; version = $archive.Version })
    }
    $archive
}

# A local file is copied too: the bytes that were checked are then the bytes that are installed.
# Only the bytes, since a read-only attribute would keep the copy from being removed.
function Copy-Source([string] $Path, [string] $File) {
    try {
        $original = [IO.File]::OpenRead((Convert-Path -LiteralPath $Path))
    } catch {
        $advice = 'Upload it first, or give a URL.'
        if ($Path.StartsWith('\\')) { $advice = "A login over WinRM cannot pass its credentials on to a share. $advice" }
        Stop-Task 'source-invalid' "$Path is not a readable file on the target. $advice"
    }
    try {
        $copy = [IO.File]::Create($File)
        try { $original.CopyTo($copy) } finally { $copy.Dispose() }
    } catch {
        $folder = [IO.Path]::GetDirectoryName($File)
        Stop-Task 'tmpdir-failed' "Could not copy $Path to ${folder}: $(Get-Reason $_). Make room there, or set the target's tmpdir."
    } finally {
        $original.Dispose()
    }
}

function Assert-Checksum([string] $File, [string] $Expected, [string] $Origin) {
    $actual = (Get-FileHash -LiteralPath $File -Algorithm SHA256).Hash.ToLowerInvariant()
    if ($actual -ceq $Expected) { return }
    $message = "The SHA-256 of $Origin is $actual, not $Expected. Find out why the file differs before changing sha256."
    Stop-Task 'checksum-mismatch' $message ([ordered]@{ expected = $Expected; actual = $actual })
}
