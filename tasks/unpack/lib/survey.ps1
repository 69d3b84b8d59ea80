# Lists a folder's entries, compares such lists, and reads and writes the record of what was unpacked.
#
# A list is a table from each entry's name to its state. An entry may be called Keys or Count, hence
# psbase. docs/reference/unpack.md describes the record, and a new release must go on reading it.

$RecordName = '.volley-unpack'
$RecordFormat = 'volley-unpack 1'

function Format-RecordHeading([hashtable] $Want) { "$RecordFormat $($Want.SourceSha256) $($Want.Strip) - -" }

# Gives the heading, which is empty without a record, and the list.
function Read-Record([string] $Path, [string] $Native) {
    $file, $list = [IO.Path]::Combine($Native, $RecordName), @{}
    if (-not [IO.File]::Exists($file)) { return '', $list }
    $lines = @(Invoke-FileCall "read $Path\$RecordName" { [IO.File]::ReadAllLines($file) })
    if ($lines.Count -eq 0 -or -not $lines[0].StartsWith("$RecordFormat ")) { return '', $list }
    foreach ($line in $lines) {
        $tab = $line.LastIndexOf([char] 9)
        if ($tab -gt 0) { $list[$line.Substring(0, $tab)] = $line.Substring($tab + 1) }
    }
    $lines[0], $list
}

function Write-Record([hashtable] $Want, [string] $File) {
    $lines = foreach ($name in $Want.Packed.psbase.Keys) { "$name`t$($Want.Packed[$name])`n" }
    [IO.File]::WriteAllText($File, "$(Format-RecordHeading $Want)`n$($lines -join '')")
}

# With $Recorded, only files that it or the archive names are read, since what was added may be large.
function Get-EntryList([hashtable] $Want, [string] $Native, [hashtable] $Recorded) {
    $list = @{}
    $unread = [Collections.Generic.Stack[string]]::new()
    $unread.Push('')
    $hasher = [Security.Cryptography.SHA256]::Create()
    Invoke-FileCall "read all of $($Want.Path)" {
        while ($unread.Count -gt 0) {
            $above = $unread.Pop()
            foreach ($entry in [IO.DirectoryInfo]::new([IO.Path]::Combine($Native, $above)).GetFileSystemInfos()) {
                $name = $above + $entry.Name
                if ($name -eq $RecordName) { continue }
                # Other reparse points, such as deduplicated files, are what they seem to be.
                if ($entry.Attributes.HasFlag([IO.FileAttributes]::ReparsePoint) -and (Read-Target $entry.FullName).Kind -eq 'link') {
                    $list[$name] = 'link'
                } elseif ($entry -is [IO.DirectoryInfo]) {
                    $list[$name] = 'folder'
                    $unread.Push("$name/")
                } elseif ($null -eq $Recorded -or $Recorded.ContainsKey($name) -or ($null -ne $Want.Packed -and $Want.Packed.ContainsKey($name))) {
                    $stream = Open-File $entry.FullName
                    try { $checksum = [BitConverter]::ToString($hasher.ComputeHash($stream)) } finally { $stream.Dispose() }
                    $list[$name] = 'file ' + $checksum.Replace('-', '').ToLowerInvariant()
                } else {
                    $list[$name] = 'file unread'
                }
            }
        }
    }
    $list
}

# Whether anything that was unpacked has been altered or removed, although may_change does not allow that.
function Test-Drifted([hashtable] $Want, [hashtable] $Found) {
    $changeable = @(foreach ($path in $Want.MayChange) { ($path.Replace('\', '/') -creplace '\A(\./)+|/+\z') + '/' })
    foreach ($name in $Found.Recorded.psbase.Keys) {
        if ($Found.Present[$name] -eq $Found.Recorded[$name]) { continue }
        if (-not ($changeable | Where-Object { "$name/".StartsWith($_, [StringComparison]::OrdinalIgnoreCase) })) { return $true }
    }
    $false
}

# Gives the names of what is neither as it was unpacked nor as the archive has it. No archive can bring that back.
function Get-EntryAtRisk([hashtable] $Present, [hashtable] $Recorded, [hashtable] $Packed) {
    foreach ($name in $Present.psbase.Keys) { if ($Present[$name] -ne $Recorded[$name] -and $Present[$name] -ne $Packed[$name]) { $name } }
}

# Gives a table with +, - or ~ for each entry that replacing the folder would change.
function Get-Difference([hashtable] $Present, [hashtable] $Packed) {
    $signs = @{}
    foreach ($name in $Present.psbase.Keys) { if (-not $Packed.ContainsKey($name)) { $signs[$name] = '-' } }
    foreach ($name in $Packed.psbase.Keys) {
        if (-not $Present.ContainsKey($name)) { $signs[$name] = '+' } elseif ($Present[$name] -ne $Packed[$name]) { $signs[$name] = '~' }
    }
    $signs
}
