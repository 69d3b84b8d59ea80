# Replaces or removes a file. Its backup is the old file itself, renamed, and so has its access list.

function Set-FileContent([hashtable] $Want, [hashtable] $Found) {
    $path = $Want.Path
    $stage = [IO.Path]::Combine([IO.Path]::GetDirectoryName($Found.Native), '.volley-file.' + [guid]::NewGuid().ToString('N').Substring(0, 8))
    $candidate = "$stage.new"
    try {
        Invoke-FileCall "write $path" { Write-Candidate $Want $Found $stage $candidate }
        Assert-Content $Want $candidate "The source changed while it was read, so $path was left as it was." 'run the task again'
        if ($Want.Validate) {
            $named = Invoke-FileCall "write $path" { Copy-UnderOwnName $Found $candidate $stage }
            Assert-Valid $Want $Found $named
            Assert-Content $Want $named "The validate command altered the new content, so $path was left as it was." 'give a command that only reads the file'
        }
        if ($Want.Edit -and (Test-ChangedSinceRead $Want $Found)) { return Restart-Attempt }
        if ($Found.Kind -eq 'file') {
            Invoke-FileCall "give the new $path its owner" { Copy-Owner $Found.Native $candidate }
            Switch-File $Want $Found $candidate "$stage.old"
        } else {
            Invoke-FileCall "replace $path" { [IO.File]::Move($candidate, $Found.Native) }
        }
        $Task.Changed = $true
    } finally {
        Remove-Draft $candidate
        Remove-PrivateFolder $stage
    }
    $Task.Fields['diff'] = $Want.Diff
}

# A new file inherits its folder's access list, unless it is to be private. A replacement is made in a
# private folder, and stays private when it moves up, until File.Replace gives it the old file's list.
function Write-Candidate([hashtable] $Want, [hashtable] $Found, [string] $Stage, [string] $Candidate) {
    $draft = $Candidate
    $isPrivate = Test-NewPrivateFile $Want $Found
    if ($Found.Kind -eq 'file' -or $isPrivate) {
        $null = [IO.Directory]::CreateDirectory($Stage)
        Protect-Folder $Stage
        $draft = [IO.Path]::Combine($Stage, 'new')
    }
    $from = Open-Wanted $Want
    try {
        $to = [IO.File]::Open($draft, [IO.FileMode]::CreateNew)
        try { $from.CopyTo($to); $to.Flush($true) } finally { $to.Dispose() }
    } finally {
        $from.Dispose()
    }
    if ($draft -eq $Candidate) { return }
    if ($isPrivate) { Protect-File $draft }
    [IO.File]::Move($draft, $Candidate)
    Remove-PrivateFolder $Stage
}

# A validator may go by the file's name, and may look for others beside it. So it gets a copy under
# that name in a private folder, with a link to each neighbour if this user may make links.
function Copy-UnderOwnName([hashtable] $Found, [string] $Candidate, [string] $Stage) {
    $null = [IO.Directory]::CreateDirectory($Stage)
    Protect-Folder $Stage
    $named = [IO.Path]::Combine($Stage, $Found.Name)
    [IO.File]::Copy($Candidate, $named)
    foreach ($neighbour in [IO.Directory]::GetFileSystemEntries([IO.Path]::GetDirectoryName($Found.Native))) {
        $name = [IO.Path]::GetFileName($neighbour)
        if ($name -eq $Found.Name -or $name.StartsWith('.volley-file.')) { continue }
        $null = New-Item -ItemType SymbolicLink -Path ([IO.Path]::Combine($Stage, $name)) -Value $neighbour -ErrorAction SilentlyContinue
    }
    $named
}

# File.Replace keeps the access list, but not the owner and the group.
function Copy-Owner([string] $From, [string] $To) {
    $wanted = (Get-Acl -LiteralPath $From).Sddl -creplace '[DS]:.*'
    $acl = Get-Acl -LiteralPath $To
    if (($acl.Sddl -creplace '[DS]:.*') -ceq $wanted) { return }
    $acl.SetSecurityDescriptorSddlForm($wanted, [Security.AccessControl.AccessControlSections] 'Owner, Group')
    Set-Acl -LiteralPath $To -AclObject $acl
}

function Assert-Content([hashtable] $Want, [string] $File, [string] $Message, [string] $Hint) {
    if ([IO.File]::Exists($File) -and (Get-Sha256 $Want.Path { Open-File $File }) -eq $Want.Sha256) { return }
    Stop-Refused 'verify-failed' $Message $Hint
}

# File.Replace is always given a name for the old file: without one, a failure half way loses it.
function Switch-File([hashtable] $Want, [hashtable] $Found, [string] $Candidate, [string] $Aside) {
    $backup = $null
    if ($Want.Backup) {
        $backup = Find-BackupPath $Found
        $Aside = Get-NativePath $backup
        # File.Replace would overwrite a backup that another run has made since.
        Invoke-FileCall "back up $($Want.Path)" { [IO.File]::Open($Aside, [IO.FileMode]::CreateNew).Dispose() }
    }
    Invoke-FileCall "replace $($Want.Path)" {
        try {
            [IO.File]::Replace($Candidate, $Found.Native, $Aside)
        } catch {
            if ([IO.File]::Exists($Found.Native)) { Remove-Draft $Aside } else { Restore-File $Want $Found $Aside }
            throw
        }
    }
    $Task.Fields['backup_path'] = $backup
    if (-not $backup) { Remove-Draft $Aside }
}

function Restore-File([hashtable] $Want, [hashtable] $Found, [string] $Aside) {
    try {
        [IO.File]::Move($Aside, $Found.Native)
    } catch {
        $Task.Changed = $true
        $Task.Fields['sha256'] = $null
        $Task.Fields['backup_path'] = $Aside
        Add-Warning "$($Want.Path) was moved to $Aside, and could not be moved back."
    }
}

function Remove-Target([hashtable] $Want, [hashtable] $Found) {
    $backup = $null
    if ($Want.Backup -and $Found.Kind -eq 'file') { $backup = Find-BackupPath $Found }
    Invoke-FileCall "remove $($Want.Path)" {
        if ($backup) { return [IO.File]::Move($Found.Native, (Get-NativePath $backup)) }
        if ($Found.IsFolder) { [IO.Directory]::Delete($Found.Native) } else { [IO.File]::Delete($Found.Native) }
    }
    $Task.Changed = $true
    $Task.Fields['backup_path'] = $backup
}

# The name ends in ~, which keeps it out of what reads every *.conf of a folder.
function Find-BackupPath([hashtable] $Found) {
    $name = $Found.Name
    if ($name.Length -gt 200) { $name = 'volley' }
    $stamp = [DateTime]::UtcNow.ToString("yyyyMMdd'T'HHmmss'Z'", [Globalization.CultureInfo]::InvariantCulture)
    for ($number = 1; ; $number++) {
        $backup = "$($Found.Folder).$name.$stamp-$number~"
        if (-not (Test-Path -LiteralPath $backup)) { return $backup }
    }
}

function Remove-Draft([string] $File) {
    if (-not [IO.File]::Exists($File)) { return }
    try { [IO.File]::Delete($File) } catch { Add-Warning "The temporary file $File could not be removed: $(Get-Reason $_)." }
}
