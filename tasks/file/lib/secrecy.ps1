# Keeps secrets out of files that other users can read, and private files out of diffs.
#
# A task gets its parameters in clear text, so Volley says in SecretContent whether the content
# holds a secret: `declared` for a sensitive value or a password, `guessed` for what only looks
# like a credential, and otherwise nothing.

# Whether its access list lets in Everyone, Users, Authenticated Users, Interactive or Domain Users.
function Test-OpenToAll([string] $Native) {
    try { $rules = (Get-Acl -LiteralPath $Native).Sddl } catch { return $false }
    $rules -cmatch '\(A;[A-Z]*;[^;]*;;;(WD|BU|AU|IU|DU|S-1-5-21(-[0-9]+){3}-513)\)'
}

# A mode sets no permissions here, but it still says whether the file is meant for other users.
function Test-OpenMode([string] $Mode) {
    $Mode -cmatch '[4-7]\z'
}

function Test-ClosedMode([string] $Mode) {
    $Mode -and -not (Test-OpenMode $Mode)
}

# What is there keeps its access list, so a mode that would close it to other users cannot be met.
function Assert-AsClosedAsMode([hashtable] $Want, [hashtable] $Found) {
    $mode = $Want.Permissions.mode
    if ($Found.Kind -eq 'missing' -or -not (Test-ClosedMode $mode) -or -not (Test-OpenToAll $Found.Native)) { return }
    $message = "Every user can read $($Want.Path), and on Windows the mode $mode cannot change that, so it was left as it was."
    Stop-Refused 'file-not-private' $message 'close it with icacls, or give no mode'
}

# Whether a new file is to be closed to all but this user, the administrators and the system.
function Test-NewPrivateFile([hashtable] $Want, [hashtable] $Found) {
    $mode = $Want.Permissions.mode
    $Found.Kind -ne 'file' -and ($Want.SecretContent -or $mode) -and -not (Test-OpenMode $mode)
}

# A file that is there keeps its access list, as its readers may depend on that. So a secret that is
# new to an open file is refused. One that is there already, or is only a guess, gets a warning.
function Assert-SecretContent([hashtable] $Want, [hashtable] $Found, [bool] $IsNew) {
    if (-not $Want.SecretContent -or (Test-OpenMode $Want.Permissions.mode) -or -not (Test-OpenToAll $Found.Native)) { return }
    if ($Want.SecretContent -eq 'declared' -and $IsNew) {
        $message = "Every user can read $($Want.Path), and its new content holds a secret, so it was left as it was."
        Stop-Refused 'file-not-private' $message 'close the file with icacls, or give the mode 0644 to keep it open'
    }
    Add-Warning "Every user can read $($Want.Path), and its content seems to hold a secret; close the file with icacls."
}

# Whether the old content, the new or its source is kept from other users.
function Test-Private([hashtable] $Want, [hashtable] $Found) {
    if (Test-ClosedMode $Want.Permissions.mode) { return $true }
    if ($Want.Url) {
        # A URL with a password or a query may be what keeps them from it.
        if ($Want.Url -cne $Want.Source) { return $true }
    } elseif ($Want.Source -and -not (Test-OpenToAll (Get-NativePath $Want.Source))) {
        return $true
    }
    $Found.Kind -eq 'file' -and -not (Test-OpenToAll $Found.Native)
}

function Get-AllowedDiff([hashtable] $Want, [hashtable] $Found) {
    if ($null -eq $Want.ShowDiff -and (Test-Private $Want $Found)) {
        return "No diff: other users may not read the file. Set show_diff to true to see it.`n"
    }
    if ($Want.ShowDiff -eq $false) { return $null }
    Get-Diff $Want $Found
}

# An inherited list would be replaced by that of the folder to which the file is moved.
function Protect-File([string] $Native) {
    $user = [Security.Principal.WindowsIdentity]::GetCurrent().User.Value
    $acl = Get-Acl -LiteralPath $Native
    $acl.SetSecurityDescriptorSddlForm("D:P(A;;FA;;;SY)(A;;FA;;;BA)(A;;FA;;;$user)", [Security.AccessControl.AccessControlSections]::Access)
    Set-Acl -LiteralPath $Native -AclObject $acl
}
