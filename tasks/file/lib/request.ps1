# Checks a request before anything is looked at.

# Also sets HasContent, Bytes from Content, and Validator from Validate.
function Assert-Request([hashtable] $Want) {
    Assert-Absolute 'path' $Want.Path
    Assert-SourceRequest $Want
    if ($null -ne $Want.Content) {
        if (([string] $Want.Content).IndexOf([char] 0) -ge 0) {
            Stop-Invalid 'content' 'cannot hold a NUL character; upload the file, and give it as source'
        }
        $Want.Bytes = [Text.Encoding]::UTF8.GetBytes([string] $Want.Content)
    }
    $permissions = @($Want.Permissions.Keys | Where-Object { $Want.Permissions[$_] })
    Assert-Combination $Want ($permissions.Count -gt 0)
    if ($Want.Validate) { $Want.Validator = Format-Validator $Want.Validate }
    if ($Want.Source -and -not $Want.Url) { Assert-Source $Want }
    foreach ($name in $permissions) {
        if ($name -eq 'mode' -and (Test-ClosedMode $Want.Permissions.mode)) { continue }
        Add-Warning "The parameter $name has no effect on Windows."
    }
}

# A second colon would name a stream, and \\.\ or \\?\ a device.
function Assert-Absolute([string] $Parameter, [string] $Path) {
    if ($Path -cnotmatch '\A([A-Za-z]:[\\/]|\\\\(?![.?][\\/])[^\\/]+[\\/][^\\/])') {
        Stop-Invalid $Parameter "holds '$Path', which is not an absolute path"
    }
    if ($Path.Substring(2) -cmatch '[\x00-\x1f<>:"|?*]') {
        Stop-Invalid $Parameter "holds '$Path', which has a character that Windows does not allow in a name"
    }
}

function Assert-Combination([hashtable] $Want, [bool] $HasPermissions) {
    if ($Want.Source -and $null -ne $Want.Content) { Stop-Invalid 'source' 'cannot be given with content' }
    $Want.HasContent = $Want.Source -or $null -ne $Want.Content
    if ($Want.HasContent -and $Want.Ensure) { Stop-Invalid 'ensure' 'cannot be given with content or source' }
    if ($Want.Ensure -eq 'link' -or $Want.To) { Assert-LinkRequest $Want }
    if (Test-EditRequest $Want) { Assert-EditRequest $Want }
    if ($Want.HasContent) {
        if ($Want.Path -cmatch '[\\/]\z') { Stop-Invalid 'path' 'must name a file, and so cannot end in a slash' }
    } elseif ($Want.Validate -and -not $Want.To) {
        Stop-Invalid 'validate' 'needs content, source, line, block or to'
    } elseif (-not $Want.Ensure -and -not $HasPermissions) {
        Stop-Invalid 'path' 'needs content, source, line, block, ensure, mode, owner or group to go with it'
    }
    if ($Want.Ensure -eq 'absent' -and $HasPermissions) { Stop-Invalid 'ensure' 'cannot be absent with mode, owner or group' }
    if ($Want.Backup -and -not $Want.HasContent -and 'absent', 'link' -notcontains $Want.Ensure) {
        Add-Warning 'The parameter backup has no effect unless a file is written or removed.'
    }
    if ($Want.ShowDiff -and -not $Want.HasContent -and -not $Want.To) { Add-Warning 'The parameter show_diff has no effect unless a file is written.' }
    $Want.Path = $Want.Path -creplace '(?<=[^:\\/])[\\/]+\z'
}

function Test-EditRequest([hashtable] $Want) {
    $null -ne $Want.Line -or $null -ne $Want.Block -or $Want.Match -or $Want.Marker -or $Want.After -or $Want.Before -or $Want.Create
}

# Also sets Url, if the source is one.
function Assert-SourceRequest([hashtable] $Want) {
    if (-not $Want.Source) {
        if ($Want.SourceSha256) { Stop-Invalid 'sha256' 'is the checksum of source, which is not set' }
    } elseif (Test-Url $Want.Source) {
        Assert-Url 'source' $Want.Source
        if ($Want.Source.StartsWith('http:') -and -not $Want.SourceSha256) {
            Stop-Invalid 'sha256' 'is needed with an http:// source, which anyone on the way can alter'
        }
        $Want.Url = $Want.Source
        $Want.Source = Format-Url $Want.Url
    } else {
        Assert-Absolute 'source' $Want.Source
    }
}

function Test-Url([string] $Source) { $Source -cmatch '\Ahttps?://' }

function Assert-Source([hashtable] $Want) {
    try {
        if (-not (Test-Device $Want.Source)) {
            (Open-Wanted $Want).Dispose()
            return
        }
    } catch { }
    Stop-Refused 'source-invalid' "$($Want.Source) is not a readable file on the target." 'upload it first, or give content'
}

function Open-Wanted([hashtable] $Want) {
    if ($Want.Url) { return Open-File $Want.Download }
    if ($Want.Source) { return Open-File (Get-NativePath $Want.Source) }
    [IO.MemoryStream]::new($Want.Bytes, $false)
}
