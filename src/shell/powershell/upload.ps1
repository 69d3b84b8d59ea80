# An upload is put together in or beside its destination, so that each file appears whole, by a
# rename. All of it is checked before any of it is moved.

# An earlier attempt may have been killed, or still be running. It must not finish after this one.
function Remove-EarlierAttempts([string]$Folder, [string]$Prefix) {
    try { $found = [IO.Directory]::GetDirectories($Folder, "$Prefix-*") } catch { return }
    foreach ($earlier in $found) {
        try {
            [IO.Directory]::Move($earlier, "$earlier.old")
            [IO.Directory]::Delete("$earlier.old", $true)
        } catch { }
    }
}

function Open-Step([hashtable]$Job) {
    $step.fault = 'MV_ERROR'
    $path = Resolve-Place $Job.destination
    if ($path.StartsWith('\\.\')) { Stop-Upload "$path is a device" 'upload to a file, and have a command copy it there' }
    # A file's destination that ends in a separator is a folder, even if it is yet to be made.
    $step.inside = $Job.kind -eq 'file' -and -not [IO.Path]::GetFileName($path)
    if ($path -ne [IO.Path]::GetPathRoot($path)) { $path = $path.TrimEnd([IO.Path]::DirectorySeparatorChar) }
    $step.destination = $path
    for ($part = $path; $part; $part = [IO.Path]::GetDirectoryName($part)) { Assert-Link $part }

    $beside = $path
    while ($beside -and -not [IO.Directory]::Exists($beside)) { $beside = [IO.Path]::GetDirectoryName($beside) }
    if (-not $beside) { throw "there is no drive or share for $path" }
    Remove-EarlierAttempts $beside $Job.prefix
    Remove-EarlierAttempts ([IO.Path]::GetDirectoryName($beside)) $Job.prefix
    # The user may be allowed to write only in the folder that an earlier upload made there.
    $inner = [IO.Path]::Combine($path, $Job.name)
    if ($Job.kind -eq 'folder' -and [IO.Directory]::Exists($inner)) {
        Assert-Link $inner
        Remove-EarlierAttempts $inner $Job.prefix
        $beside = $inner
    }
    $step.root = [IO.Path]::Combine($beside, "$($Job.prefix)-$($Job.token)")
    # What is moved keeps the permissions that it was made with. So a new file or folder is made with
    # those of its place. Anything else is made in a private folder, as it may replace a private file.
    $step.isPrivate = (Test-Entry $path) -and ($Job.kind -ne 'file' -or [IO.File]::Exists($path) -or (Test-Entry $inner))
    # A secret is moved from a private folder, and so stays private.
    if ($step.isPrivate -or $Job.isSecret) { New-PrivateFolder $step.root } else { [void][IO.Directory]::CreateDirectory($step.root) }
    $step.owned = $step.root
}

# Refuses what cannot be put there, and changes nothing there.
function Assert-Place([string]$From, [string]$To) {
    Assert-Link $To
    if ([IO.Directory]::Exists($To)) {
        if ([IO.File]::Exists($From)) { Stop-Upload "$To is a folder" 'a file never replaces a folder; remove it, or correct the path' }
        foreach ($name in Get-EntryNames $From) { Assert-Place ([IO.Path]::Combine($From, $name)) ([IO.Path]::Combine($To, $name)) }
    } elseif ([IO.File]::Exists($To)) {
        if ([IO.Directory]::Exists($From)) { Stop-Upload "$To is a file" 'a folder never replaces a file; remove it, or correct the path' }
        Assert-Replaceable $To
        Copy-Owner $To $From
    }
}

function Copy-Entry([string]$From, [string]$To) {
    if ([IO.File]::Exists($From)) { [IO.File]::Copy($From, $To); return }
    [void][IO.Directory]::CreateDirectory($To)
    foreach ($name in Get-EntryNames $From) { Copy-Entry ([IO.Path]::Combine($From, $name)) ([IO.Path]::Combine($To, $name)) }
}

function Assert-Intact {
    if (-not [IO.Directory]::Exists($step.root)) { throw 'a later upload of the same source has taken over' }
}

# A name beside $Path, and so on its volume.
function Get-DraftPath([string]$Path) {
    [IO.Path]::Combine([IO.Path]::GetDirectoryName($Path), "$([IO.Path]::GetFileName($step.root)).part")
}

# File.Replace is given a name for the old file: without one, a failure half way loses it.
function Switch-File([string]$From, [string]$To) {
    $folder = Get-DraftPath $To
    $new = [IO.Path]::Combine($folder, 'new')
    $old = [IO.Path]::Combine($folder, 'old')
    New-PrivateFolder $folder
    try {
        [IO.File]::Move($From, $new)
        Copy-Owner $To $new
        Assert-Intact
        [IO.File]::Replace($new, $To, $old)
    } finally {
        if (-not [IO.File]::Exists($To) -and [IO.File]::Exists($old)) { [IO.File]::Move($old, $To) }
        Remove-Draft $folder
    }
}

function Add-Entry([string]$From, [string]$To) {
    $draft = $From
    if ($step.isPrivate) { $draft = Get-DraftPath $To }
    try {
        if ($step.isPrivate) { Copy-Entry $From $draft }
        Assert-Intact
        if ([IO.File]::Exists($draft)) { [IO.File]::Move($draft, $To) } else { [IO.Directory]::Move($draft, $To) }
    } finally { if ($step.isPrivate) { Remove-Draft $draft } }
}

function Move-Entry([string]$From, [string]$To) {
    if ([IO.Directory]::Exists($To)) {
        foreach ($name in Get-EntryNames $From) { Move-Entry ([IO.Path]::Combine($From, $name)) ([IO.Path]::Combine($To, $name)) }
        return
    }
    if ([IO.File]::Exists($To)) {
        Switch-File $From $To
    } else {
        try { Add-Entry $From $To } catch {
            # It may have been made meanwhile, as by another target that shares the file system.
            if (-not (Test-Entry $To)) { throw }
            Assert-Place $From $To
            Move-Entry $From $To
        }
    }
    $step.moved = $true
}

function Remove-Draft([string]$Path) {
    try {
        if ([IO.Directory]::Exists($Path)) { [IO.Directory]::Delete($Path, $true) } else { [IO.File]::Delete($Path) }
    } catch { Add-Frame 'leftover' }
}

function Invoke-Step([hashtable]$Job) {
    $step.fault = 'MV_ERROR'
    $name = $Job.name
    $from = [IO.Path]::Combine($step.root, $name)
    $to = $step.destination
    if ($Job.kind -ne 'contents' -and [IO.Directory]::Exists($to)) {
        if ($Job.kind -eq 'folder' -and (Test-MayBeCopy $from $to $name)) {
            if (Test-Copy $from $to) { return 0 }
            $hint = "to update it, end the source with /. ; to put $name inside it, end the destination with \$name"
            Stop-Upload "it has some of the names that $name has, and so may be an earlier copy or the folder to put $name in" $hint
        }
        $step.inside = $true
    }
    if ($step.inside) { $to = [IO.Path]::Combine($to, $name) }
    Assert-Place $from $to
    try {
        if (-not [IO.Directory]::Exists($to)) { [void][IO.Directory]::CreateDirectory([IO.Path]::GetDirectoryName($to)) }
        Move-Entry $from $to
    } catch {
        if (-not $step.moved) { throw }
        throw "$($_.Exception.GetBaseException().Message) (some of the other files are already in place)"
    }
    if ($step.inside) { Add-Frame 'folder' }
    0
}
