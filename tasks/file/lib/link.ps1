# ensure=link: points a symbolic link at a path.
#
# Windows cannot rename anything over a link to a folder. So the new link is made beside the old one,
# which is then moved aside, and moved back if the new one cannot take its place. Windows PowerShell
# makes only links with an absolute path, so links are compared by the path that they stand for.

# Windows follows no more than this, either.
$MostLinkHops = 63

function Assert-LinkRequest([hashtable] $Want) {
    if ($Want.Ensure -ne 'link') { Stop-Invalid 'to' 'needs ensure=link' }
    if (-not $Want.To) { Stop-Invalid 'to' 'is needed with ensure=link' }
    if ($Want.Permissions.mode) { Stop-Invalid 'mode' 'cannot be given with ensure=link, as a link has no permissions of its own' }
}

# Gives the absolute path that a link at $Native stands for, if it has this text.
function Resolve-LinkText([string] $Native, [string] $Text) {
    # Windows PowerShell gives a share's path in this form.
    $Text = $Text -creplace '\AUNC\\', '\\'
    if ($Text -cmatch '\A[A-Za-z]:[\\/]') { $Text = Get-NativePath $Text }
    [IO.Path]::GetFullPath([IO.Path]::Combine([IO.Path]::GetDirectoryName($Native), $Text)) -creplace '(?<=[^:\\/])[\\/]+\z'
}

function Test-LinkLeadsTo([hashtable] $Found, [string] $End) {
    $Found.Kind -eq 'link' -and (Resolve-LinkText $Found.Native $Found.Link) -eq $End
}

# The name is always the same, so that a run finds what a killed one has left.
function Get-LinkDraftPath([hashtable] $Found, [string] $Ending) {
    [IO.Path]::Combine([IO.Path]::GetDirectoryName($Found.Native), ".volley-file.$($Found.Name).$Ending")
}

function Compare-Link([hashtable] $Want, [hashtable] $Found) {
    $path, $to = $Want.Path, $Want.To
    if ($Found.Kind -eq 'folder') { Stop-Refused 'wrong-file-type' "$path is a folder, not a link." 'move it away first, or correct path' }
    if ($Found.Kind -eq 'file' -and -not $Want.Backup) {
        Stop-Refused 'wrong-file-type' "$path is a file, not a link." 'give backup=true to replace it and keep a copy, or correct path'
    }
    Assert-Folder $path $Found
    $Want.LinkEnd = Invoke-FileCall "read $to" { Resolve-LinkText $Found.Native $to }
    $exists = [IO.Directory]::Exists($Want.LinkEnd) -or [IO.File]::Exists($Want.LinkEnd)
    if (Test-LinkLeadsTo $Found $Want.LinkEnd) {
        if (-not $exists) { Add-Warning "$path leads to $to, which does not exist." }
        return "$path already leads to $to"
    }
    if (Test-LinkLeadsToItself $Found $Want.LinkEnd) { Stop-Invalid 'to' "leads back to $path itself" }
    if (-not $exists) {
        $hint = "make it first, or correct to; a relative path starts at the link's folder"
        Stop-Refused 'link-target-missing' "$to does not exist, so $path was not pointed at it." $hint
    }

    # A run that was killed between its two renames has left the old link aside.
    if ($Found.Kind -eq 'missing') { $Task.Fields['old_to'] = (Find-Target (Get-LinkDraftPath $Found 'old')).Link }
    $object = "$path at $to"
    if ($Task.Fields['old_to']) { $object += ", in place of $($Task.Fields['old_to'])" }
    if ($Want.Validate -and $Task.DryRun) { $object += '; validate was not run' }
    (New-Change "point $object" "pointed $object" @{ IsLinked = $true }) + @{ Function = 'Set-Link' }
}

# Such a target exists for as long as the old link does, and is a loop from then on.
function Test-LinkLeadsToItself([hashtable] $Found, [string] $End) {
    foreach ($hop in 1..$MostLinkHops) {
        if (($End + '/').Replace('\', '/').StartsWith($Found.Native.Replace('\', '/') + '/', [StringComparison]::OrdinalIgnoreCase)) { return $true }
        $next = Find-Target $End
        if ($next.Kind -ne 'link') { break }
        $End = Resolve-LinkText $next.Native $next.Link
    }
    $false
}

function Set-Link([hashtable] $Want, [hashtable] $Found) {
    $path = $Want.Path
    $draft, $aside = (Get-LinkDraftPath $Found 'new'), (Get-LinkDraftPath $Found 'old')
    try {
        New-LinkDraft $Want $draft
        if ($Want.Validate) { Assert-Valid $Want $Found $draft }
        if ($Found.Kind -eq 'missing') {
            Invoke-FileCall "write $path" { Move-Entry $draft $Found.Native }
        } else {
            Remove-Link $aside
            $backup = $null
            if ($Found.Kind -eq 'file') { $backup = Find-BackupPath $Found }
            Switch-Link $Want $Found $draft $(if ($backup) { Get-NativePath $backup } else { $aside })
            $Task.Fields['backup_path'] = $backup
        }
        $Task.Changed = $true
        Remove-Link $aside
    } finally {
        Remove-Link $draft
    }
}

function New-LinkDraft([hashtable] $Want, [string] $Draft) {
    Remove-Link $Draft
    $hint = 'log in as an administrator, or as a user with the right to create symbolic links'
    try {
        $null = New-Item -ItemType SymbolicLink -Path $Draft -Value $Want.LinkEnd
    } catch {
        Stop-Refused 'file-failed' "Could not make the link $($Want.Path): $(Get-Reason $_)." $hint
    }
    # Windows PowerShell takes brackets in the target for a wildcard, which may fit another path.
    if (Test-LinkLeadsTo (Find-Target $Draft) $Want.LinkEnd) { return }
    $hint = 'check that the file system has symbolic links, and that to has no square brackets'
    Stop-Refused 'file-failed' "Could not make the link $($Want.Path): the system made none that leads to $($Want.To)." $hint
}

function Switch-Link([hashtable] $Want, [hashtable] $Found, [string] $Draft, [string] $Aside) {
    Invoke-FileCall "replace $($Want.Path)" {
        Move-Entry $Found.Native $Aside
        $Task.Changed = $true
        try {
            Move-Entry $Draft $Found.Native
        } catch {
            Move-Entry $Aside $Found.Native
            $Task.Changed = $false
            throw
        }
    }
}

function Move-Entry([string] $From, [string] $To) {
    if ([IO.File]::GetAttributes($From).HasFlag([IO.FileAttributes]::Directory)) { [IO.Directory]::Move($From, $To) } else { [IO.File]::Move($From, $To) }
}

function Remove-Link([string] $Native) {
    $found = Find-Target $Native
    if ($found.Kind -ne 'link') { return }
    Invoke-FileCall "remove $Native" { if ($found.IsFolder) { [IO.Directory]::Delete($Native) } else { [IO.File]::Delete($Native) } }
}
