# What an upload asks of the files that are already there, and what it keeps of them.

function Stop-Upload([string]$Cause, [string]$Hint) { throw "$Cause`nhint: $Hint" }

function Get-Entry([string]$Path) {
    if ([IO.Directory]::Exists($Path)) { [IO.DirectoryInfo]::new($Path) } else { [IO.FileInfo]::new($Path) }
}

function Test-Entry([string]$Path) { [IO.Directory]::Exists($Path) -or [IO.File]::Exists($Path) }

# A link to a folder is followed if the system, the administrators or this user made it.
function Test-TrustedLink([IO.DirectoryInfo]$Link) {
    if (-not $onWindows) { return (stat -c %u "$($Link.FullName)") -in '0', (id -u) }
    $owner = [Security.AccessControl.DirectorySecurity]::new($Link.FullName, 'Owner').GetOwner([Security.Principal.SecurityIdentifier]).Value
    $owner -in 'S-1-5-18', 'S-1-5-32-544', [Security.Principal.WindowsIdentity]::GetCurrent().User.Value
}

function Assert-Link([string]$Path) {
    if (-not (Test-Entry $Path)) { return }
    $entry = Get-Entry $Path
    if ($entry.LinkType -notin 'SymbolicLink', 'Junction') { return }
    if ($entry -is [IO.FileInfo]) { Stop-Upload "$Path is a link" 'give the path that it leads to, or remove it first' }
    if (Test-TrustedLink $entry) { return }
    Stop-Upload "$Path is another user's link" 'if the link can be trusted, give the path that it leads to'
}

# Whether Everyone, Users, Authenticated Users, Interactive or Domain Users are let in.
function Test-OpenToAll([string]$Path) {
    if (-not $onWindows) { return (stat -c %a "$Path") -match '[4-7]$' }
    $rules = [Security.AccessControl.FileSecurity]::new($Path, 'Access').GetSecurityDescriptorSddlForm('Access')
    $rules -cmatch '\(A;[A-Z]*;[^;]*;;;(WD|BU|AU|IU|DU|S-1-5-21(-[0-9]+){3}-513)\)'
}

function Assert-Replaceable([string]$Path) {
    $isSpecial = -not $onWindows -and (stat -c %f "$Path") -notlike '8???'
    if ($isSpecial) { Stop-Upload "$Path is a device, pipe or socket" 'upload to a file, and have a command copy it there' }
    if ($step.job.isSecret -and (Test-OpenToAll $Path)) {
        Stop-Upload "every user can read $Path, and the new text holds a secret" 'close the file first, with icacls'
    }
    if ((Get-Entry $Path).LinkType -ne 'HardLink') { return }
    $hint = 'remove it first to part it from them, or upload beside it and have a command copy it over'
    Stop-Upload "$Path has other names (hard links), which would keep the old content" $hint
}

# Windows keeps the access list of a file that is replaced, but not its owner.
function Copy-Owner([string]$From, [string]$To) {
    try {
        if ($onWindows) {
            $wanted = [Security.AccessControl.FileSecurity]::new($From, 'Owner, Group').GetSecurityDescriptorSddlForm('Owner, Group')
            $security = [Security.AccessControl.FileSecurity]::new($To, 'Owner, Group')
            if ($security.GetSecurityDescriptorSddlForm('Owner, Group') -eq $wanted) { return }
            $security.SetSecurityDescriptorSddlForm($wanted, 'Owner, Group')
            if ($PSVersionTable.PSVersion.Major -gt 5) {
                [IO.FileSystemAclExtensions]::SetAccessControl([IO.FileInfo]::new($To), $security) # not in 5.1
            } else {
                [IO.File]::SetAccessControl($To, $security)
            }
        } else {
            chown "--reference=$From" "$To" 2>$null
            if ($LASTEXITCODE) { throw 'chown failed' }
            cp --attributes-only '--preserve=mode,xattr' "$From" "$To" 2>$null
            if ($LASTEXITCODE) { [IO.File]::SetUnixFileMode($To, [IO.File]::GetUnixFileMode($From)) } # not on Windows
        }
    } catch {
        Stop-Upload "the owner and group of $From cannot be kept" 'upload as its owner or as an administrator, or remove it first'
    }
}

function Get-FileDigest([string]$Path) {
    $file = [IO.File]::OpenRead($Path)
    try {
        [Convert]::ToBase64String([Security.Cryptography.SHA256CryptoServiceProvider]::new().ComputeHash($file))
    } finally { $file.Dispose() }
}

function Get-EntryNames([string]$Folder) {
    foreach ($path in [IO.Directory]::GetFileSystemEntries($Folder)) { [IO.Path]::GetFileName($path) }
}

# Whether $To has all that $From has, with the same bytes.
function Test-Same([string]$From, [string]$To) {
    if ([IO.File]::Exists($From)) {
        if (-not [IO.File]::Exists($To) -or (Get-Entry $From).Length -ne (Get-Entry $To).Length) { return $false }
        return -not (Get-Entry $From).Length -or (Get-FileDigest $From) -ceq (Get-FileDigest $To)
    }
    if (-not [IO.Directory]::Exists($To)) { return $false }
    foreach ($name in Get-EntryNames $From) {
        if (-not (Test-Same ([IO.Path]::Combine($From, $name)) ([IO.Path]::Combine($To, $name)))) { return $false }
    }
    $true
}

function Test-Copy([string]$From, [string]$To) {
    foreach ($name in Get-EntryNames $To) {
        if ($name -notlike '.volley-*' -and -not (Test-Entry ([IO.Path]::Combine($From, $name)))) { return $false }
    }
    Test-Same $From $To
}

# Whether the folder $To may be what an earlier upload of $From made, and not its parent.
function Test-MayBeCopy([string]$From, [string]$To, [string]$Own) {
    $nests = (Test-Entry ([IO.Path]::Combine($From, $Own))) -and -not (Test-Entry ([IO.Path]::Combine($To, $Own, $Own)))
    if ([IO.Directory]::Exists([IO.Path]::Combine($To, $Own)) -and -not $nests) { return $false }
    foreach ($name in Get-EntryNames $From) {
        if (Test-Entry ([IO.Path]::Combine($To, $name))) { return $true }
    }
    Test-Copy $From $To
}
