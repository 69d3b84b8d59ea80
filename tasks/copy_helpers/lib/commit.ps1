# Changes the destination of a copy. All that is to be written is first drafted beside its place, a
# new folder with all that it holds. Only then are the drafts renamed.

. Import-Library 'copy_helpers/listing.ps1', 'volley/registry.ps1', 'volley/locks.ps1', 'volley/scratch.ps1'
. Import-Library 'file/diff.ps1', 'file/validate.ps1', 'file/replace.ps1'

# How long it waits for another run that is changing the same destination.
$CopyClaimSeconds = 120
$AllDiffsLimit = 48KB

function Invoke-Copy([hashtable] $Copy) {
    $Task.Fields = [ordered]@{ backup_path = $null; diff = $null }
    if ($Copy.Validate) { $Copy.Validator = Format-Validator $Copy.Validate }
    $claim = $null
    if (-not $Task.DryRun) { $claim = Lock-Destination $Copy.Destination }
    try {
        $listing = Get-Listing $Copy.Destination $Copy.Delete $Copy.StagePrefix
        if ($listing.Fingerprint -ne $Copy.Fingerprint) {
            Stop-Refused 'destination-changed' "Something else changed $($Copy.Destination) during the copy." 'find out what writes there, and run again'
        }
        $changes = Read-Change $Copy $listing
        Assert-Changeable $changes
        $diff = Get-JoinedDiff $Copy $changes
        if ($Task.DryRun) { $Task.Changed = $true } else { Invoke-CopyChange $Copy $listing $changes }
        $Task.Fields['diff'] = $diff
    } finally {
        Unlock-Mutex $claim
    }
    $Task.Fields['report'] = New-RawJson ([IO.File]::ReadAllText((Join-Path $SentFolder 'report.json'), [Text.Encoding]::UTF8))
}

# The claim has the name that the task `file` would give it.
function Lock-Destination([string] $Destination) {
    $name = 'file.' + $Destination.Substring([Math]::Max(0, $Destination.Length - 200))
    $clock = [Diagnostics.Stopwatch]::StartNew()
    while ($clock.Elapsed.TotalSeconds -lt $CopyClaimSeconds) {
        $claim = Lock-Claim $name "copy to $Destination"
        if ($claim) { return $claim }
        Start-Sleep -Milliseconds 250
    }
    Stop-Refused 'file-failed' "$Destination is still being changed by another run." 'let that finish, and run again'
}

# Gives a table for each line of changes.txt. Each serves the functions of the task `file` both as the
# request and as what was found.
function Read-Change([hashtable] $Copy, [hashtable] $Listing) {
    $changes = [Collections.Generic.List[hashtable]]::new()
    $stem = $Listing.StagePrefix + [guid]::NewGuid().ToString('N').Substring(0, 8)
    foreach ($fields in @(Read-SentTable 'changes.txt')) {
        $verb, $relative, $number, $inside, $mode, $showsDiff, $sha256 = $fields
        $native = Join-Relative $Listing.Root $relative
        $change = @{
            Verb = $verb; Relative = $relative; Native = $native; Path = Join-Relative $Copy.Destination $relative
            Kind = $(if ($verb -eq 'replace') { 'file' } else { 'missing' })
        }
        $changes.Add($change)
        if ('clear', 'remove' -contains $verb) { continue }
        # What lies inside a new folder follows that folder, and is drafted in its draft.
        if (-not $inside) { $outerDraft = [IO.Path]::Combine([IO.Path]::GetDirectoryName($native), "$stem-$number") }
        $change.IsOuter = -not $inside
        $change.Draft = Join-Relative $outerDraft $inside
        $change.Stage = "$outerDraft.stage"
        $change.Source = Join-Path $SentFolder "content/$number"
        $change.Permissions = @{ mode = $mode }
        $change.ShowsDiff = $showsDiff -eq 'true'
        $change.Sha256 = $sha256
    }
    , $changes
}

function Assert-Changeable([Collections.Generic.List[hashtable]] $Changes) {
    foreach ($change in $Changes) {
        if ('create', 'folder' -contains $change.Verb) { continue }
        $found = Find-Target $change.Path
        if ($found.Kind -eq 'missing' -or $found.Kind -eq 'special') {
            Stop-Refused 'file-failed' "Could not replace or remove $($change.Path): it cannot be reached by that name." 'remove it by other means'
        }
        if ($found.IsReadOnly) {
            Stop-Refused 'file-failed' "Could not replace or remove $($change.Path): it has the read-only attribute." "clear that with 'attrib -R' first"
        }
        if ($change.Verb -ne 'replace') { continue }
        $change.Folder, $change.Name = $found.Folder, $found.Name
        if ((Get-Item -LiteralPath $change.Native -Force).LinkType -eq 'HardLink') {
            Stop-Refused 'wrong-file-type' "$($change.Path) has other hard links, which would keep the old content." 'remove it first to part it from them'
        }
    }
}

# Gives the diffs that Volley wants, with an empty line between two.
function Get-JoinedDiff([hashtable] $Copy, [Collections.Generic.List[hashtable]] $Changes) {
    $joined = ''
    foreach ($change in $Changes) {
        if (-not $change.ShowsDiff) { continue }
        if ($joined.Length -gt $AllDiffsLimit) { return "$joined`nThe other diffs are left out.`n" }
        $oldName = if ($change.Kind -eq 'file') { $change.Path } else { '/dev/null' }
        if ($null -eq $Copy.ShowDiff -and $change.Kind -eq 'file' -and -not (Test-OpenToAll $change.Native)) {
            $diff = "No diff: other users may not read the file. Set show_diff to true to see it.`n"
        } else {
            $diff = Get-Diff $change $change
        }
        if (-not $diff) { continue }
        if (-not $diff.StartsWith('--- ')) { $diff = "--- $oldName`n+++ $($change.Path)`n$diff" }
        if ($joined) { $joined += "`n" }
        $joined += $diff
    }
    if ($joined) { $joined }
}

function Invoke-CopyChange([hashtable] $Copy, [hashtable] $Listing, [Collections.Generic.List[hashtable]] $Changes) {
    foreach ($leftover in $Listing.Leftovers) { Remove-Temporary $leftover }
    $backupFolder = $null
    try {
        foreach ($change in $Changes) { if ($change.Draft) { Write-CopyDraft $Copy $change } }
        $losses = @($Changes | Where-Object { 'clear', 'replace', 'remove' -contains $_.Verb })
        if ($Copy.Backup -and $losses.Count -gt 0) {
            # A source that is one file is backed up as the task `file` does it.
            if ($losses[0].Relative) { $backupFolder = New-BackupFolder $Copy.Destination } else { $losses[0].Backup = $true }
        }
        foreach ($change in $Changes) {
            if ('clear', 'remove' -contains $change.Verb) {
                Remove-Extra $change $backupFolder
            } elseif ($change.IsOuter) {
                Move-Draft $change $backupFolder
            }
        }
    } finally {
        foreach ($change in $Changes) {
            if ($change.IsOuter) { Remove-Temporary $change.Draft; Remove-Temporary $change.Stage }
        }
        if ($backupFolder -and $Task.Changed) { $Task.Fields['backup_path'] = $backupFolder }
        if ($backupFolder -and -not $Task.Changed) { Remove-Temporary (Get-NativePath $backupFolder) }
    }
}

function Remove-Temporary([string] $Native) {
    Remove-Draft $Native
    if ([IO.Directory]::Exists($Native)) { Remove-PrivateFolder $Native }
}

function Write-CopyDraft([hashtable] $Copy, [hashtable] $Change) {
    $path = $Change.Path
    if ($Change.Verb -eq 'folder') {
        Invoke-FileCall "create the folder $path" {
            $null = [IO.Directory]::CreateDirectory($Change.Draft)
            if (Test-ClosedMode $Change.Permissions.mode) { Protect-Folder $Change.Draft }
        }
        return
    }
    Invoke-FileCall "write $path" { Write-Candidate $Change $Change $Change.Stage $Change.Draft }
    Assert-Content $Change $Change.Draft "The new $path does not have the content that was sent." 'check its file system, and that of tmpdir'
    if ($Copy.Validate) {
        $found = Find-Target $path
        $named = Invoke-FileCall "write $path" { Copy-UnderOwnName $found $Change.Draft $Change.Stage }
        Assert-Valid @{ Path = $path; Validator = $Copy.Validator; ShowDiff = $Copy.ShowDiff } $found $named
        Assert-Content $Change $named "The validate command altered the new content, so $path was left as it was." 'give a command that only reads the file'
    }
    if ($Change.Kind -eq 'file') { Invoke-FileCall "give the new $path its owner" { Copy-Owner $Change.Native $Change.Draft } }
}

# The backup of a folder lies beside it, where neither `delete` nor a web server comes upon it.
function New-BackupFolder([string] $Destination) {
    $folder = Find-BackupPath (Find-Target $Destination)
    $native = Get-NativePath $folder
    Invoke-FileCall "back up $Destination" {
        $null = [IO.Directory]::CreateDirectory($native)
        Protect-Folder $native
    }
    $folder
}

# Gives the path for the backup of one entry, whose folder it makes.
function New-BackupPlace([hashtable] $Change, [string] $BackupFolder) {
    $place = Join-Relative (Get-NativePath $BackupFolder) $Change.Relative
    $null = [IO.Directory]::CreateDirectory([IO.Path]::GetDirectoryName($place))
    $place
}

function Move-Draft([hashtable] $Change, [string] $BackupFolder) {
    if ($Change.Verb -eq 'replace') {
        if ($BackupFolder) { Invoke-FileCall "back up $($Change.Path)" { [IO.File]::Copy($Change.Native, (New-BackupPlace $Change $BackupFolder)) } }
        Switch-File $Change $Change $Change.Draft "$($Change.Draft).old"
    } else {
        Invoke-FileCall "write $($Change.Path)" { Move-Entry $Change.Draft $Change.Native }
    }
    $Task.Changed = $true
}

function Move-Entry([string] $From, [string] $To) {
    if ([IO.Directory]::Exists($From)) { [IO.Directory]::Move($From, $To) } else { [IO.File]::Move($From, $To) }
}

function Remove-Extra([hashtable] $Change, [string] $BackupFolder) {
    Invoke-FileCall "remove $($Change.Path)" {
        if ($BackupFolder) { Move-Entry $Change.Native (New-BackupPlace $Change $BackupFolder) } else { Remove-Entry $Change.Native }
    }
    $Task.Changed = $true
}

# A link, a junction or a mounted volume is removed without being entered.
function Remove-Entry([string] $Native) {
    $attributes = [IO.File]::GetAttributes($Native)
    if (-not $attributes.HasFlag([IO.FileAttributes]::Directory)) {
        [IO.File]::Delete($Native)
    } else {
        if (-not $attributes.HasFlag([IO.FileAttributes]::ReparsePoint)) {
            foreach ($inner in [IO.Directory]::GetFileSystemEntries($Native)) { Remove-Entry $inner }
        }
        [IO.Directory]::Delete($Native)
    }
    $Task.Changed = $true
}
