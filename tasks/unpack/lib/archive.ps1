# Fetches the archive, and unpacks it as the stage's tree.
#
# Windows has no tar that can be relied on, and its own zip reader tells neither of links nor of
# damage. So tar.ps1 and zip.ps1 read the formats, and hand each entry to Add-Entry. That makes only
# files and folders, under names that it has checked, so nothing can lead outside.

. Import-Library 'unpack/tar.ps1', 'unpack/zip.ps1'

# Sets Packed, the list of what the archive has.
function Expand-Source([hashtable] $Want) {
    if ($null -ne $Want.Packed) { return }
    Open-Stage $Want
    Receive-Archive $Want
    $unpacking = @{ Want = $Want; Top = [Collections.Generic.List[string]]::new(); Names = @{}; Buffer = [byte[]]::new(256KB) }
    $stream = Open-File $Want.Download
    try {
        Read-AnyArchive $unpacking $stream
    } catch {
        if ($Task.Error) { throw }
        $failure = $_
        if ($failure.Exception.GetBaseException() -is [IO.InvalidDataException]) { Stop-Damaged $unpacking (Get-Reason $failure) }
        Invoke-FileCall "unpack $($Want.Source)" { throw $failure }
    } finally {
        $stream.Dispose()
    }
    if ($unpacking.Top.Count -lt $Want.Strip) { Stop-StripMismatch $unpacking $unpacking.Top.Count }
    $packed = Get-EntryList $Want $Want.Tree $null
    if ($packed.psbase.Count -eq 0) { Stop-Damaged $unpacking 'it is empty' }
    $Want.Packed = $packed
}

# A local file is copied too: the bytes that were checked are then the bytes that are unpacked.
function Receive-Archive([hashtable] $Want) {
    if ($Want.Url) {
        Save-Url $Want.Url $Want.Download 0
    } else {
        Assert-LocalArchive $Want
        Invoke-FileCall "copy $($Want.Source)" {
            $from = Open-Wanted $Want
            try {
                $to = [IO.File]::Create($Want.Download)
                try { $from.CopyTo($to) } finally { $to.Dispose() }
            } finally {
                $from.Dispose()
            }
        }
    }
    Assert-SourceChecksum $Want (Get-Sha256 $Want.Source { Open-File $Want.Download })
}

function Read-AnyArchive([hashtable] $Unpacking, [IO.Stream] $Stream) {
    $start = [BitConverter]::ToString((Read-Exactly $Unpacking $Stream 6))
    $Stream.Position = 0
    if ($start -cmatch '\A50-4B-(03-04|05-06)') { return Read-Zip $Unpacking $Stream }
    if ($start -cmatch '\A1F-8B') { return Read-Tar $Unpacking ([IO.Compression.GZipStream]::new($Stream, [IO.Compression.CompressionMode]::Decompress)) }
    $others = @{ bzip2 = '\A42-5A-68-3.-31-41'; xz = '\AFD-37-7A-58-5A-00'; zstd = '\A(28-B5-2F-FD|50-2A-4D-18)' }
    foreach ($tool in $others.Keys) {
        if ($start -cnotmatch $others[$tool]) { continue }
        Stop-Refused 'tool-missing' "$($Unpacking.Want.Source) needs $tool, which Windows does not have." 'give a zip or a tar.gz archive' @{ tool = $tool }
    }
    Read-Tar $Unpacking $Stream
}

function Stop-Damaged([hashtable] $Unpacking, [string] $Reason) {
    Stop-Refused 'archive-invalid' "$($Unpacking.Want.Source) is not a sound tar or zip archive: $Reason." 'check source, and that the file arrived whole'
}

function Stop-Unsafe([hashtable] $Unpacking, [string] $Reason) {
    $hint = 'do not trust this archive; if it is your own, pack it again without that entry'
    Stop-Refused 'archive-unsafe' "Nothing was unpacked from $($Unpacking.Want.Source), because $Reason." $hint
}

function Stop-StripMismatch([hashtable] $Unpacking, [int] $Level) {
    $want = $Unpacking.Want
    $message = "$($want.Source) does not have just one folder at level $($Level + 1), so strip=$($want.Strip) would lose or mix up files."
    Stop-Refused 'strip-mismatch' $message "give strip=$Level; a leading ./ does not count"
}

function Read-Exactly([hashtable] $Unpacking, [IO.Stream] $Stream, [int] $Size) {
    $bytes = [byte[]]::new($Size)
    for ($done = 0; $done -lt $Size; $done += $count) {
        $count = $Stream.Read($bytes, $done, $Size - $done)
        if ($count -eq 0) { Stop-Damaged $Unpacking 'its end is missing' }
    }
    , $bytes
}

# Hands that many bytes to $Take, as a buffer and a count at a time.
function Read-Content([hashtable] $Unpacking, [IO.Stream] $Stream, [long] $Size, [scriptblock] $Take) {
    $buffer = $Unpacking.Buffer
    for ($left = $Size; $left -gt 0; $left -= $count) {
        $count = $Stream.Read($buffer, 0, [int] [Math]::Min([long] $buffer.Length, [long] $left))
        if ($count -eq 0) { Stop-Damaged $Unpacking 'its end is missing' }
        & $Take $buffer $count
    }
}

# Gives the parts of a name, without dots and needless slashes.
function Split-EntryName([string] $Name) { $Name -split '[\\/]' | Where-Object { $_ -cnotmatch '\A\.?\z' } }

function Test-LeadsOutside([string] $Name) { $Name -cmatch '\A([\\/]|[A-Za-z]:)|(\A|[\\/])\.\.([\\/]|\z)' }

# Gives the path in the tree that an entry is to have, or nothing for one that is left out.
function Get-EntryPath([hashtable] $Unpacking, [string] $Name, [string] $Kind) {
    if (Test-LeadsOutside $Name) { Stop-Unsafe $Unpacking 'a name in it is absolute, or has .. in it' }
    $parts = @(Split-EntryName $Name)
    $plain = $parts -join '/'
    if ($Kind -eq 'link') { Stop-Unsafe $Unpacking "$plain is a symbolic link, and none is made on Windows" }
    if ($Kind -eq 'other') { Stop-Unsafe $Unpacking "$plain is a device, a pipe or the like" }
    # Windows would take these for a stream, a device, or another file's name.
    if ($plain -cmatch '[\x00-\x1f<>:"|?*]|[. ](/|\z)' -or ($parts | Where-Object { Test-Device "/$_" }) -or (-not $plain -and $Kind -ne 'folder')) {
        Stop-Unsafe $Unpacking "'$plain' is a name that Windows does not allow"
    }
    # tar may have a later version of a file, which then wins.
    $earlier = $Unpacking.Names[$plain]
    if ($earlier -and ($earlier.Kind -ne $Kind -or ($Kind -eq 'file' -and $earlier.Name -cne $plain))) { Stop-Unsafe $Unpacking "$plain is in it twice" }
    $Unpacking.Names[$plain] = @{ Kind = $Kind; Name = $plain }

    $strip = $Unpacking.Want.Strip
    for ($level = 0; $level -lt $strip -and $level -lt $parts.Count; $level++) {
        # macOS adds these beside what it packs.
        if ($parts[$level] -cmatch '\A(__MACOSX\z|\._)') { return }
        if ($Unpacking.Top.Count -eq $level) { $Unpacking.Top.Add($parts[$level]) }
        if ($Unpacking.Top[$level] -cne $parts[$level] -or ($Kind -ne 'folder' -and $level -eq $parts.Count - 1)) { Stop-StripMismatch $Unpacking $level }
    }
    # An archive that was made from an unpacked folder has that one's record.
    if ($parts.Count -le $strip -or $parts[$strip] -eq $RecordName) { return }
    $path = [IO.Path]::Combine($Unpacking.Want.Tree, $parts[$strip..$parts.Count] -join [IO.Path]::DirectorySeparatorChar)
    if (-not $earlier -and [IO.File]::Exists($path)) { Stop-Unsafe $Unpacking "$plain is in it twice" }
    $Unpacking.Names[$plain].Path = $path
    $path
}

# $Kind is file, folder, link or other. For a file, $Write is given the stream to fill.
function Add-Entry([hashtable] $Unpacking, [string] $Name, [string] $Kind, [datetime] $Time, [scriptblock] $Write) {
    $path = Get-EntryPath $Unpacking $Name $Kind
    if ($Kind -eq 'folder') {
        if ($path) { $null = [IO.Directory]::CreateDirectory($path) }
    } elseif (-not $path) {
        & $Write ([IO.Stream]::Null)
    } else {
        $null = [IO.Directory]::CreateDirectory([IO.Path]::GetDirectoryName($path))
        $output = [IO.File]::Create($path)
        try { & $Write $output } finally { $output.Dispose() }
        [IO.File]::SetLastWriteTimeUtc($path, $Time.ToUniversalTime())
    }
}
