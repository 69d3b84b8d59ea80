# The parameters `line` and `block`: works out a file's new content from its old.
#
# The result then takes the same way as `content`, and so has its validation, backup and secrecy.
# It replaces only the very bytes that it was made from; if the file has changed, the task starts over.

. Import-Library 'file/pattern.ps1', 'file/lines.ps1'

$EditMaxBytes = 16MB

# Sets Edit, the request for lines.ps1. It takes ensure=absent for itself, so that nothing further on
# can remove the file.
function Assert-EditRequest([hashtable] $Want) {
    $kind = $null
    if ($null -ne $Want.Line -or $Want.Match) { $kind = 'line' }
    if ($null -ne $Want.Block -or $Want.Marker) {
        if ($kind) { Stop-Invalid 'block' 'and marker cannot be given with line or match' }
        $kind = 'block'
    }
    foreach ($name in 'after', 'before', 'create') { if (-not $kind -and $Want[$name]) { Stop-Invalid $name 'needs line or block' } }
    if ($Want.HasContent) { Stop-Invalid $kind 'cannot be given with content or source' }
    if ($Want.Ensure -and $Want.Ensure -ne 'absent') { Stop-Invalid 'ensure' 'can only be absent with line or block' }

    $edit = @{ Path = $Want.Path; Kind = $kind; Removes = [bool] $Want.Ensure; Marker = ConvertTo-ByteText $Want.Marker }
    if ($edit.Removes) {
        $Want.Ensure, $Want.SecretContent = '', ''
        if ($Want.Create) { Add-Warning 'The parameter create has no effect with ensure=absent.' }
    }
    $text = ConvertTo-ByteText "$($Want.Line)$($Want.Block)"
    if ($text.IndexOf([char] 0) -ge 0) { Stop-Invalid $kind 'cannot hold a NUL character' }
    if ($kind -eq 'line') { Assert-LineRequest $Want $edit $text } else { Assert-BlockRequest $Want $edit }
    $edit.Wanted = [string[]] @((Split-Line $text) -creplace '\r?\n?\z')
    foreach ($name in 'match', 'after', 'before') { $edit[$name] = ConvertTo-LineRegex $name $Want[$name] }
    $Want.Edit, $Want.HasContent = $edit, $true
}

# One line break at its end is dropped, since YAML and files tend to bring one.
function Assert-LineRequest([hashtable] $Want, [hashtable] $Edit, [string] $Text) {
    if ($null -eq $Want.Line) {
        if (-not $Edit.Removes) { Stop-Invalid 'match' 'needs line, or ensure=absent' }
    } elseif ($Text -cnotmatch '\A[^\r\n]+\r?\n?\z') {
        Stop-Invalid 'line' 'must be one line that is not empty; for several, give block'
    }
}

function Assert-BlockRequest([hashtable] $Want, [hashtable] $Edit) {
    if (-not $Edit.Marker.Contains('{mark}')) {
        Stop-Invalid 'marker' "must be a comment that names the block and has {mark} for BEGIN and END, such as '# {mark} shop'"
    }
    if ($null -eq $Want.Block -and -not $Edit.Removes) { Stop-Invalid 'marker' 'needs block, or ensure=absent' }
}

function Stop-NotText([string] $Path, [string] $Complaint) {
    Stop-Refused 'file-not-text' "$Path $Complaint, so it was not edited." 'correct path, or give the whole file as content or source'
}

function Read-EditedFile([hashtable] $Want, [hashtable] $Found) {
    $copy = [IO.MemoryStream]::new()
    $size = Invoke-FileCall "read $($Want.Path)" {
        $stream = Open-File $Found.Native
        try {
            if ($stream.Length -le $EditMaxBytes) { $stream.CopyTo($copy) }
            $stream.Length
        } finally {
            $stream.Dispose()
        }
    }
    if ($size -gt $EditMaxBytes) { Stop-NotText $Want.Path 'is larger than 16 MiB' }
    , $copy.ToArray()
}

function Compare-Edit([hashtable] $Want, [hashtable] $Found) {
    $path, $edit = $Want.Path, $Want.Edit
    if ($Found.Kind -eq 'folder') { Stop-WrongType $path $Found }
    if ($Found.Kind -eq 'missing') {
        if ($edit.Removes) { return "$path does not exist, so it has no such $($edit.Kind)" }
        if (-not $Want.Create) {
            Stop-Refused 'file-not-found' "$path does not exist, so it cannot be edited." 'correct path, or give create=true to make it'
        }
        $Found.Bytes = [byte[]]::new(0)
    }
    if ($edit.MadeFrom -ne "of $($Task.Fields['sha256'])") {
        $Want.Bytes = Edit-Content $edit $Found.Bytes
        $Want.Sha256, $edit.MadeFrom = $null, "of $($Task.Fields['sha256'])"
    }
    Compare-Content $Want $Found
}

# Gives the new bytes, and sets OldText and NewText. UTF-16 is edited as UTF-8, its byte order mark included.
function Edit-Content([hashtable] $Edit, [byte[]] $Bytes) {
    $utf16 = $null
    $Edit.OldText = $ByteText.GetString($Bytes)
    if ($Edit.OldText -cmatch '\A(\xff\xfe|\xfe\xff)') {
        $utf16 = [Text.UnicodeEncoding]::new($Bytes[0] -eq 0xfe, $false, $true)
        try { $decoded = $utf16.GetString($Bytes) } catch { $decoded = $null }
        if ($null -eq $decoded) { Stop-NotText $Edit.Path 'starts as UTF-16 does, but is not in that encoding' }
        $Edit.OldText = ConvertTo-ByteText $decoded
    }
    if ($Edit.OldText.IndexOf([char] 0) -ge 0) { Stop-NotText $Edit.Path 'is binary, or in an encoding such as UTF-16 without a byte order mark' }
    $Edit.NewText = Edit-Text $Edit $Edit.OldText
    $edited = $ByteText.GetBytes($Edit.NewText)
    if ($utf16) { $edited = $utf16.GetBytes([Text.Encoding]::UTF8.GetString($edited)) }
    , $edited
}

function New-EditChange([hashtable] $Edit, [string] $Object, [hashtable] $Expected) {
    $kind, $verb, $past = $Edit.Kind, $Edit.Action, "$($Edit.Action)d"
    if ($verb -eq 'add') {
        $past, $Object = 'added', "the $kind to $Object"
    } elseif ($verb -eq 'replace') {
        $Object = if ($kind -eq 'line') { "line $($Edit.Number) of $Object" } else { "the block in $Object" }
    } else {
        $Object = if ($Edit.Number -gt 1) { "$($Edit.Number) lines from $Object" } else { "the $kind from $Object" }
    }
    (New-Change "$verb $Object" "$past $Object" $Expected) + @{ Function = 'Set-FileContent' }
}

# The claim keeps other runs out, but not an editor, or the program whose file this is.
function Test-ChangedSinceRead([hashtable] $Want, [hashtable] $Found) {
    $now = $null
    if ([IO.File]::Exists($Found.Native)) { $now = Get-Sha256 $Want.Path { Open-File $Found.Native } }
    $now -ne $Task.Fields['sha256']
}
