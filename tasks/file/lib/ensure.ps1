# Compares what is at a path with the request, and acts on the difference.

. Import-Library 'volley/parameters.ps1', 'volley/scratch.ps1', 'file/request.ps1', 'file/target.ps1', 'file/diff.ps1'
. Import-Library 'file/secrecy.ps1', 'file/validate.ps1', 'file/replace.ps1'

function Invoke-FileRequest([hashtable] $Want) {
    Assert-Request $Want
    $found = Find-Target $Want.Path
    if ($found.Kind -eq 'special') { Stop-WrongType $Want.Path $found }
    if ($Want.Ensure -eq 'absent') { return Invoke-Absent $Want $found }
    # Whoever may write in the folder could have put a link there, to turn the change on another file.
    if ($found.Kind -eq 'link') { Stop-WrongType $Want.Path $found }
    Assert-AsClosedAsMode $Want $found
    if ($Want.Ensure -eq 'directory') { return Invoke-Directory $Want $found }
    if ($Want.HasContent) { return Invoke-Content $Want $found }

    if ($found.Kind -eq 'missing') {
        Stop-Refused 'file-not-found' "$($Want.Path) does not exist, so it has no permissions to set." 'give content, source or ensure=directory to make it'
    }
    if ($found.Kind -eq 'file') { $Task.Fields['sha256'] = Get-Sha256 $Want.Path { Open-File $found.Native } }
    "$($Want.Path) was left as it is"
}

function Complete-Rehearsal([string] $Sentence) {
    $Task.Changed = $true
    "would $Sentence"
}

function Invoke-Content([hashtable] $Want, [hashtable] $Found) {
    $path = $Want.Path
    if ($Found.Kind -eq 'folder') { Stop-WrongType $path $Found }
    if (-not [IO.Directory]::Exists([IO.Path]::GetDirectoryName($Found.Native))) {
        Stop-Refused 'parent-missing' "The folder of $path does not exist." 'make it first, with ensure=directory'
    }
    $Want.Sha256 = Get-Sha256 $Want.Source { Open-Wanted $Want }
    $verb = 'create'
    if ($Found.Kind -eq 'file') {
        $verb = 'replace'
        $Task.Fields['sha256'] = Get-Sha256 $path { Open-File $Found.Native }
        Assert-SecretContent $Want $Found ($Task.Fields['sha256'] -ne $Want.Sha256)
        if ($Task.Fields['sha256'] -eq $Want.Sha256) { return "$path is already as wanted" }
        if ((Get-Item -LiteralPath $Found.Native -Force).LinkType -eq 'HardLink') {
            $hint = 'remove it first to part it from them, or have a command copy the content over it'
            Stop-Refused 'wrong-file-type' "$path has other hard links, which would keep the old content." $hint
        }
    }

    $Want.Diff = Get-AllowedDiff $Want $Found
    $permissions = ''
    if (Test-NewPrivateFile $Want $Found) {
        $permissions = ', closed to other users'
        if ($Want.SecretContent) { $permissions += ' as it holds a secret' }
    }
    if (-not $Task.DryRun) {
        Set-FileContent $Want $Found
        return "${verb}d $path$permissions"
    }
    $Task.Fields['sha256'] = $Want.Sha256
    $Task.Fields['diff'] = $Want.Diff
    if ($Want.Validate) { return Complete-Rehearsal "$verb $path$permissions; validate was not run" }
    Complete-Rehearsal "$verb $path$permissions"
}

function Invoke-Directory([hashtable] $Want, [hashtable] $Found) {
    $path = $Want.Path
    if ($Found.Kind -eq 'file') { Stop-WrongType $path $Found }
    if ($Found.Kind -eq 'folder') { return "$path is already as wanted" }
    $above = $Found.Native
    do {
        $topmost = $above
        $above = [IO.Path]::GetDirectoryName($topmost)
        if ([IO.File]::Exists($above)) {
            Stop-Refused 'wrong-file-type' "Part of the way to $path is not a folder." 'remove that with ensure=absent, or correct path'
        }
    } while ($above -and -not [IO.Directory]::Exists($above))
    if ($Task.DryRun) { return Complete-Rehearsal "create the folder $path" }
    try {
        $null = Invoke-FileCall "create the folder $path" {
            [IO.Directory]::CreateDirectory($Found.Native)
            if (Test-ClosedMode $Want.Permissions.mode) { Protect-Folder $Found.Native }
        }
    } finally {
        $Task.Changed = [IO.Directory]::Exists($topmost)
    }
    "created the folder $path"
}

function Invoke-Absent([hashtable] $Want, [hashtable] $Found) {
    $path = $Want.Path
    if ($Found.Kind -eq 'missing') { return "$path is already absent" }
    if ($Found.Kind -eq 'folder' -and (Invoke-FileCall "read $path" { [IO.Directory]::GetFileSystemEntries($Found.Native).Length })) {
        Stop-Refused 'folder-not-empty' "The folder $path is not empty." 'remove what it holds first; this task never does'
    }
    $removed = @{ file = $path; link = "the link $path"; folder = "the folder $path" }[$Found.Kind]
    if ($Task.DryRun) { return Complete-Rehearsal "remove $removed" }
    Remove-Target $Want $Found
    "removed $removed"
}
