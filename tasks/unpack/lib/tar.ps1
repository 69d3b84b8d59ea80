# Reads a tar archive: POSIX's two formats, and GNU's long names. Needs archive.ps1.

$TarBlock = 512
$TarMostHeaderBytes = 1MB
$TarKinds = @{ '0' = 'file'; '' = 'file'; '7' = 'file'; '1' = 'file'; '2' = 'link'; '5' = 'folder' }
$OneByteText = [Text.Encoding]::GetEncoding(28591)

function Read-Tar([hashtable] $Unpacking, [IO.Stream] $Stream) {
    # What the headers before an entry have said of it.
    $extended = @{}
    while ($entry = Read-TarHeader $Unpacking $Stream) {
        if ($entry.Type -cmatch '\A[LKxg]\z') {
            Read-TarExtension $Unpacking $Stream $entry $extended
        } else {
            foreach ($key in 'path', 'linkpath', 'size') { if ($extended[$key]) { $entry[$key] = $extended[$key] } }
            if ($extended.IsSparse) { $entry.Type = 'S' }
            $extended = @{}
            Add-TarEntry $Unpacking $Stream $entry
        }
        $null = Read-Exactly $Unpacking $Stream (($TarBlock - [long] $entry.Size % $TarBlock) % $TarBlock)
    }
    # gzip's checksum comes last.
    $Stream.CopyTo([IO.Stream]::Null)
}

# Gives nothing at the archive's end. The keys are those of POSIX's extended headers.
function Read-TarHeader([hashtable] $Unpacking, [IO.Stream] $Stream) {
    $bytes = Read-Exactly $Unpacking $Stream $TarBlock
    $header = $OneByteText.GetString($bytes)
    if ($header -cnotmatch '[^\x00]') { return }
    $field = { param($Start, $Size) $header.Substring($Start, $Size) -creplace '(?s)\x00.*' }
    $sum = 8 * 32
    foreach ($byte in $bytes[0..147] + $bytes[156..511]) { $sum += $byte }
    if ((ConvertFrom-Octal (& $field 148 8)) -ne $sum) { Stop-Damaged $Unpacking 'a header has the wrong checksum' }

    $entry = @{ Path = & $field 0 100; Type = & $field 156 1; LinkPath = & $field 157 100; Size = ConvertFrom-Octal (& $field 124 12) }
    $entry.Time = [datetime]::new(1970, 1, 1, 0, 0, 0, [DateTimeKind]::Utc).AddSeconds([long] (ConvertFrom-Octal (& $field 136 12)))
    if ($null -eq $entry.Size) { Stop-Damaged $Unpacking 'an entry has no size, or one of 8 GiB or more' }
    if ((& $field 257 6) -ceq 'ustar' -and (& $field 345 155)) { $entry.Path = (& $field 345 155) + '/' + $entry.Path }
    $entry
}

# Gives nothing for what is no octal number.
function ConvertFrom-Octal([string] $Text) {
    if ($Text -cmatch '\A *([0-7]*) *\z') { [Convert]::ToInt64("0$($Matches[1])", 8) }
}

function Read-TarExtension([hashtable] $Unpacking, [IO.Stream] $Stream, [hashtable] $Entry, [hashtable] $Extended) {
    if ($Entry.Size -gt $TarMostHeaderBytes) { Stop-Damaged $Unpacking 'a header is too long' }
    $text = $OneByteText.GetString((Read-Exactly $Unpacking $Stream $Entry.Size))
    if ($Entry.Type -ceq 'L') { $Extended.Path = $text -creplace '(?s)\x00.*' }
    if ($Entry.Type -ceq 'K') { $Extended.LinkPath = $text -creplace '(?s)\x00.*' }
    while ($Entry.Type -ceq 'x' -and $text.Length -gt 0) {
        $start = [regex]::Match($text, '\A([0-9]{1,7}) ([^=]+)=')
        $size, $key = [int] "0$($start.Groups[1].Value)", $start.Groups[2].Value
        if ($size -le $start.Length -or $size -gt $text.Length) { Stop-Damaged $Unpacking 'an extended header is unsound' }
        $value = $text.Substring($start.Length, $size - $start.Length - 1)
        if ($key -ceq 'size' -and $value -cnotmatch '\A[0-9]{1,18}\z') { Stop-Damaged $Unpacking 'an extended header is unsound' }
        if ('path', 'linkpath', 'size' -ccontains $key) { $Extended[$key] = $value }
        if ($key.StartsWith('GNU.sparse.')) { $Extended.IsSparse = $true }
        $text = $text.Substring($size)
    }
}

function Add-TarEntry([hashtable] $Unpacking, [IO.Stream] $Stream, [hashtable] $Entry) {
    $name, $target = foreach ($text in $Entry.Path, $Entry.LinkPath) { [Text.Encoding]::UTF8.GetString($OneByteText.GetBytes($text)) }
    $kind = $TarKinds[$Entry.Type]
    if (-not $kind) { $kind = 'other' } elseif ($kind -eq 'file' -and $name -cmatch '/\z') { $kind = 'folder' }
    # Nothing follows the header of a folder or a link, whatever size it gives.
    if ($kind -ne 'file' -or $Entry.Type -eq '1') { $Entry.Size = 0 }
    if ($Entry.Type -ne '1') {
        return Add-Entry $Unpacking $name $kind $Entry.Time {
            param([IO.Stream] $Output)
            Read-Content $Unpacking $Stream $Entry.Size { $Output.Write($args[0], 0, $args[1]) }
        }
    }

    # A hard link becomes a copy.
    $original = $Unpacking.Names[(@(Split-EntryName $target) -join '/')]
    if ((Test-LeadsOutside $target) -or -not $original -or $original.Kind -ne 'file' -or -not $original.Path) {
        Stop-Unsafe $Unpacking "$name is a hard link to $target, which is no file of the archive"
    }
    if ($original.Name -ceq (@(Split-EntryName $name) -join '/')) { return }
    Add-Entry $Unpacking $name $kind $Entry.Time {
        param([IO.Stream] $Output)
        $from = Open-File $original.Path
        try { $from.CopyTo($Output) } finally { $from.Dispose() }
    }
}
