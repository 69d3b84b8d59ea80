# The task `file` for the driver: what is at a path, and how that differs from the request.

. Import-Library 'volley/driver.ps1', 'volley/parameters.ps1', 'file/request.ps1', 'file/target.ps1', 'file/diff.ps1'
. Import-Library 'file/secrecy.ps1', 'file/validate.ps1', 'file/source.ps1'

# How long it waits for another run that is changing the same path.
$ClaimSeconds = 120

function Invoke-FileRequest([hashtable] $Want) {
    $Task.Fields = [ordered]@{ sha256 = $null; backup_path = $null; diff = $null; old_to = $null }
    if (Test-Url $Want.Source) { . Import-Library 'volley/download.ps1', 'volley/scratch.ps1' }
    if (Test-EditRequest $Want) { . Import-Library 'file/edit.ps1' }
    if ($Want.Ensure -eq 'link' -or $Want.To) { . Import-Library 'file/link.ps1' }
    Assert-Request $Want
    $Task.LockName, $Task.LockAdvice = $Want.Path, 'let it finish'
    $steps = @{
        Observe = 'Get-FileState'; Compare = 'Compare-File'; Libraries = 'volley/scratch.ps1', 'file/replace.ps1'
        Apply = { & $args[2].Function $args[0] $args[1] }; Unverified = 'Stop-Unverified'
    }
    try {
        Invoke-Driver $steps $Want $ClaimSeconds
    } finally {
        if ($Want.DownloadFolder) { Remove-PrivateFolder $Want.DownloadFolder }
        # The rest of an edited file may be well known, so guesses at a secret could be tried against this.
        if ($Want.Edit -and $Want.SecretContent) { $Task.Fields['sha256'] = $null }
    }
}

function Get-FileState([hashtable] $Want) {
    $found = Find-Target $Want.Path
    $Task.Fields['sha256'] = $null
    if ($found.Kind -eq 'file' -and -not $Want.Ensure) {
        $open = { Open-File $found.Native }
        # An edit is made from the very bytes whose checksum is taken.
        if ($Want.Edit) {
            $found.Bytes = Read-EditedFile $Want $found
            $open = { [IO.MemoryStream]::new($found.Bytes, $false) }
        }
        $Task.Fields['sha256'] = Get-Sha256 $Want.Path $open
    }
    if ('link', 'absent' -contains $Want.Ensure -and -not $Attempt.Applied) { $Task.Fields['old_to'] = $found.Link }
    if ($Want.LinkEnd) { $found.IsLinked = Test-LinkLeadsTo $found $Want.LinkEnd }
    # Paths that end alike share a claim, which costs only a wait.
    $found.Claim = 'file.' + $Want.Path.Substring([Math]::Max(0, $Want.Path.Length - 200))
    $found
}

function Compare-File([hashtable] $Want, [hashtable] $Found) {
    if ($Found.Kind -eq 'special') { Stop-WrongType $Want.Path $Found }
    if ($Want.Ensure -eq 'absent') { return Compare-Absence $Want $Found }
    if ($Want.Ensure -eq 'link') { return Compare-Link $Want $Found }
    # Whoever may write in the folder could have put a link there, to turn the change on another file.
    if ($Found.Kind -eq 'link') { Stop-WrongType $Want.Path $Found }
    Assert-AsClosedAsMode $Want $Found
    if ($Want.Ensure -eq 'directory') { return Compare-Folder $Want $Found }
    if ($Want.Edit) { return Compare-Edit $Want $Found }
    if ($Want.HasContent) { return Compare-Content $Want $Found }
    if ($Found.Kind -eq 'missing') {
        Stop-Refused 'file-not-found' "$($Want.Path) does not exist, so it has no permissions to set." 'give content, source or ensure=directory to make it'
    }
    "$($Want.Path) was left as it is"
}

# $Function is to make the change.
function New-FileChange([string] $Function, [string] $Verb, [string] $Object, [hashtable] $Expected) {
    (New-Change "$Verb $Object" "${Verb}d $Object" $Expected) + @{ Function = $Function }
}

function Stop-Unverified([hashtable] $Want) {
    if ($Want.HasContent) {
        Stop-Refused 'verify-failed' "$($Want.Path) does not have the content that was just written." 'find out what else writes to it'
    } elseif ($Want.Ensure -eq 'absent') {
        Stop-Refused 'verify-failed' "$($Want.Path) was removed, but is still there." 'stop the program that has it open'
    }
}

function Assert-Folder([string] $Path, [hashtable] $Found) {
    if ([IO.Directory]::Exists([IO.Path]::GetDirectoryName($Found.Native))) { return }
    Stop-Refused 'parent-missing' "The folder of $Path does not exist." 'make it first, with ensure=directory'
}

function Compare-Content([hashtable] $Want, [hashtable] $Found) {
    $path = $Want.Path
    if ($Found.Kind -eq 'folder') { Stop-WrongType $path $Found }
    Assert-Folder $path $Found
    if (-not $Want['Sha256']) { $Want.Sha256 = Get-WantedSha256 $Want }
    $verb, $object = 'create', $path
    if ($Found.Kind -eq 'file') {
        $verb = 'replace'
        Assert-SecretContent $Want $Found ($Task.Fields['sha256'] -ne $Want.Sha256)
        if ($Task.Fields['sha256'] -eq $Want.Sha256) { return "$path is already as wanted" }
        if ((Get-Item -LiteralPath $Found.Native -Force).LinkType -eq 'HardLink') {
            $hint = 'remove it first to part it from them, or have a command copy the content over it'
            Stop-Refused 'wrong-file-type' "$path has other hard links, which would keep the old content." $hint
        }
        Assert-NotReadOnly "replace $path" $Found
    }

    if ($Want.Url) { Receive-Source $Want }
    if ($Want['DiffOf'] -ne "of $($Task.Fields['sha256'])") {
        $Want.Diff, $Want.DiffOf = (Get-AllowedDiff $Want $Found), "of $($Task.Fields['sha256'])"
    }
    if (Test-NewPrivateFile $Want $Found) {
        $object += ', closed to other users'
        if ($Want.SecretContent) { $object += ' as it holds a secret' }
    }
    if ($Want.Validate -and $Task.DryRun) { $object += '; validate was not run' }
    $expected = @{ sha256 = $Want.Sha256; diff = $Want.Diff }
    if ($Want.Edit -and $Found.Kind -eq 'file') { return New-EditChange $Want.Edit $object $expected }
    New-FileChange 'Set-FileContent' $verb $object $expected
}

function Assert-NotReadOnly([string] $What, [hashtable] $Found) {
    if (-not $Found.IsReadOnly) { return }
    Stop-Refused 'file-failed' "Could not ${What}: it has the read-only attribute." "clear that with 'attrib -R' first"
}

function Compare-Folder([hashtable] $Want, [hashtable] $Found) {
    $path = $Want.Path
    if ($Found.Kind -eq 'file') { Stop-WrongType $path $Found }
    if ($Found.Kind -eq 'folder') { return "$path is already as wanted" }
    $above = $Found.Native
    do {
        $Found.Topmost = $above
        $above = [IO.Path]::GetDirectoryName($above)
        if ([IO.File]::Exists($above)) {
            Stop-Refused 'wrong-file-type' "Part of the way to $path is not a folder." 'remove that with ensure=absent, or correct path'
        }
    } while ($above -and -not [IO.Directory]::Exists($above))
    New-FileChange 'New-Folder' 'create' "the folder $path" @{ Kind = 'folder' }
}

function New-Folder([hashtable] $Want, [hashtable] $Found) {
    try {
        Invoke-FileCall "create the folder $($Want.Path)" {
            [IO.Directory]::CreateDirectory($Found.Native)
            if (Test-ClosedMode $Want.Permissions.mode) { Protect-Folder $Found.Native }
        }
    } finally {
        $Task.Changed = [IO.Directory]::Exists($Found.Topmost)
    }
}

function Compare-Absence([hashtable] $Want, [hashtable] $Found) {
    $path = $Want.Path
    if ($Found.Kind -eq 'missing') { return "$path is already absent" }
    if ($Found.Kind -eq 'folder' -and (Invoke-FileCall "read $path" { [IO.Directory]::GetFileSystemEntries($Found.Native).Length })) {
        Stop-Refused 'folder-not-empty' "The folder $path is not empty." 'remove what it holds first; this task never does'
    }
    # A file that is backed up is only renamed, which the attribute allows.
    if ($Found.Kind -ne 'file' -or -not $Want.Backup) { Assert-NotReadOnly "remove $path" $Found }
    $object = @{ file = $path; link = "the link $path"; folder = "the folder $path" }[$Found.Kind]
    New-FileChange 'Remove-Target' 'remove' $object @{ Kind = 'missing' }
}
