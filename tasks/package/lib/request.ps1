# Checks a request before any of it reaches msiexec.

# This repeats the metadata, only to tell a value that the user has chosen from one that was filled in.
$UsualFreeMegabytes = 100

# Sets Name from Names, and refuses every request for more than one package.
function Assert-RequestScope([hashtable] $Want) {
    $reason = 'is not supported on Windows, which has no repository'
    if ($Want.Security) { Stop-Invalid 'security' "$reason; leave this target out" }
    if ($Want.All) { Stop-Invalid 'all' "$reason; leave this target out" }
    if ($Want.Exclude.Count -gt 0) { Stop-Invalid 'exclude' "$reason; leave it out" }
    if ($Want.Names.Count -ne 1) { Stop-Invalid 'name' 'must be one name on Windows, where each package needs a source and a step of its own' }
    $Want.Name = $Want.Names[0]
}

function Assert-RequestLimits([hashtable] $Want) {
    if ('install', 'upgrade' -contains $Want.Action -or $Want.FreeMegabytes -eq $UsualFreeMegabytes) { return }
    Add-Warning "The parameter min_free_mb has no effect with action=$($Want.Action)."
}

# Also sets HasManager, Newest when the source is to choose the version, and Properties from Options.
# After this, Version is empty or a real version.
function Assert-Request([hashtable] $Want) {
    $Want.HasManager = '', 'msi' -contains $Want.Provider
    $Want.Name = $Want.Name.Trim()
    if ($Want.Name -cnotmatch '\A[^\x00-\x1f]+\z') {
        Stop-Invalid 'name' "must be one package's exact name, not '$($Want.Name)'; a version goes in version"
    }
    $Want.Properties = @(Read-MsiProperties $Want.Options)
    Assert-ServiceName 'require_stopped' $Want.Stopped
    Assert-RequestVersion $Want
    Assert-RequestSource $Want
    Assert-RequestAction $Want
}

# Answers each parameter that the action has no use for.
function Assert-RequestAction([hashtable] $Want) {
    if ('install', 'upgrade' -contains $Want.Action) { return }
    $unused = @(
        if ($Want.Source) { 'source' }
        if ($Want.AllowDowngrade) { 'allow_downgrade' }
        if ($Want.Action -eq 'status') {
            if ($Want.AllowRemovals) { 'allow_removals' }
            if ($Want.Options) { 'manager_options' }
            if ($Want.Stopped) { 'require_stopped' }
        }
    )
    foreach ($parameter in $unused) { Add-Warning "The parameter $parameter has no effect with action=$($Want.Action)." }
    $Want.Source, $Want.Sha256 = '', ''
}

function Assert-RequestVersion([hashtable] $Want) {
    if ($Want.Version -and $Want.Version -cnotmatch '\A([0-9]+:)?[A-Za-z0-9][A-Za-z0-9.+~^_-]*(?<!-)\z') {
        Stop-Invalid 'version' "must be latest or [EPOCH:]VERSION[-RELEASE], not '$($Want.Version)'"
    }
    $latest = $Want.Version -ceq 'latest'
    if ($latest -and $Want.Action -eq 'uninstall') { Stop-Invalid 'version' 'cannot be latest for uninstall; leave it out' }
    if ($latest -and $Want.Action -eq 'status') { Add-Warning 'The parameter version has no effect with action=status.' }
    $Want.Newest = ($latest -and $Want.Action -ne 'status') -or ($Want.Action -eq 'upgrade' -and -not $Want.Version)
    if ($latest) { $Want.Version = '' }
}

# No message here quotes the source, which may hold a password.
function Assert-RequestSource([hashtable] $Want) {
    if (-not $Want.Source) {
        if ($Want.Sha256) { Stop-Invalid 'sha256' 'is the checksum of source, which is not set' }
    } elseif ($Want.Source -cmatch '\Ahttps?://.') {
        if ($Want.Source -cmatch '[\s\x00-\x1f"\\]') {
            Stop-Invalid 'source' 'must have its spaces, quotes and backslashes percent-encoded'
        }
        if ($Want.Source -cmatch '\Ahttp:' -and -not $Want.Sha256) {
            Stop-Invalid 'sha256' 'is needed with an http:// source, which anyone on the way can alter'
        }
    } elseif ($Want.Source -cnotmatch '\A([A-Za-z]:[\\/]|\\\\[^\\/?.][^\\/]*\\)[^\x00-\x1f]+\z') {
        Stop-Invalid 'source' 'must be an http:// or https:// URL, or an absolute path on the target'
    }
}

# Gives Name, Value and Text for each property, in msiexec's own spelling: NAME=value or
# NAME="a value", where "" is a quote. Anything else would make msiexec show a window that nobody
# can close, or undo the task's own switches. No message quotes them, as they may hold secrets.
function Read-MsiProperties([string] $Options) {
    $property = '([A-Za-z_][A-Za-z0-9_.]*)=(?:"((?:[^"\x00-\x1f]|"")*)"|([^"\s\x00-\x1f]*))(?=\s|\z)'
    if ($Options -cnotmatch "\A\s*(?:$property\s*)*\z") {
        Stop-Invalid 'manager_options' 'must be MSI properties on Windows, each NAME=value or NAME="a value", and no switches'
    }
    foreach ($found in [regex]::Matches($Options, $property)) {
        $propertyName = $found.Groups[1].Value
        $value = $found.Groups[2].Value.Replace('""', '"') + $found.Groups[3].Value
        # Windows Installer reads only the first letter.
        if ($propertyName -eq 'REBOOT' -and $value -notlike 'R*') {
            Stop-Invalid 'manager_options' 'may set REBOOT only to ReallySuppress, as this task never reboots a target'
        }
        # A bare NAME= would take the next word for its value.
        $text = $found.Value
        if (-not $value) { $text = $propertyName + '=""' }
        @{ Name = $propertyName; Value = $value; Text = $text }
    }
}
