# Reads a zip archive, also a large one, whose entries are stored or deflated. Needs archive.ps1.
#
# The numbers are offsets in the records that PKWARE's APPNOTE.TXT describes.

function Read-Zip([hashtable] $Unpacking, [IO.Stream] $Stream) {
    $count, $position = Find-ZipDirectory $Unpacking $Stream
    for ($left = $count; $left -gt 0; $left--) {
        $entry, $position = Read-ZipEntry $Unpacking $Stream $position
        Add-Entry $Unpacking $entry.Name $entry.Kind $entry.Time { Expand-ZipEntry $Unpacking $Stream $entry $args[0] }
    }
}

# Reads a record that must start with these four bytes.
function Read-ZipRecord([hashtable] $Unpacking, [IO.Stream] $Stream, [long] $Position, [int] $Size, [int] $Signature) {
    if ($Position -lt 0 -or $Position -gt $Stream.Length) { Stop-Damaged $Unpacking 'its directory is unsound' }
    $Stream.Position = $Position
    $record = Read-Exactly $Unpacking $Stream $Size
    if ([BitConverter]::ToInt32($record, 0) -ne $Signature) { Stop-Damaged $Unpacking 'its directory is unsound' }
    , $record
}

# Gives the number of entries, and the position of the first.
function Find-ZipDirectory([hashtable] $Unpacking, [IO.Stream] $Stream) {
    # A comment may follow the last record.
    $tailStart = [Math]::Max([long] 0, $Stream.Length - 22 - 64KB)
    $Stream.Position = $tailStart
    $tail = $OneByteText.GetString((Read-Exactly $Unpacking $Stream ($Stream.Length - $tailStart)))
    $at = $tail.LastIndexOf("PK$([char] 5)$([char] 6)", [StringComparison]::Ordinal)
    if ($at -lt 0) { Stop-Damaged $Unpacking 'its end is missing' }
    $last = Read-ZipRecord $Unpacking $Stream ($tailStart + $at) 22 0x06054b50
    if ($at -lt 20 -or $tail.Substring($at - 20, 4) -cnotmatch '\APK\x06\x07') {
        return [BitConverter]::ToUInt16($last, 10), [BitConverter]::ToUInt32($last, 16)
    }
    $locator = Read-ZipRecord $Unpacking $Stream ($tailStart + $at - 20) 20 0x07064b50
    $large = Read-ZipRecord $Unpacking $Stream ([BitConverter]::ToInt64($locator, 8)) 56 0x06064b50
    [BitConverter]::ToInt64($large, 32), [BitConverter]::ToInt64($large, 48)
}

# Gives the directory's entry at that position, and the position of the next.
function Read-ZipEntry([hashtable] $Unpacking, [IO.Stream] $Stream, [long] $Position) {
    $record = Read-ZipRecord $Unpacking $Stream $Position 46 0x02014b50
    $name = Read-Exactly $Unpacking $Stream ([BitConverter]::ToUInt16($record, 28))
    $extra = Read-Exactly $Unpacking $Stream ([BitConverter]::ToUInt16($record, 30))
    $entry = @{
        IsEncrypted = $record[8] -band 1
        Method      = [BitConverter]::ToUInt16($record, 10)
        Time        = ConvertFrom-ZipTime ([BitConverter]::ToUInt16($record, 14)) ([BitConverter]::ToUInt16($record, 12))
        Checksum    = [BitConverter]::ToUInt32($record, 16)
        PackedSize  = [BitConverter]::ToUInt32($record, 20)
        Size        = [BitConverter]::ToUInt32($record, 24)
        Start       = [BitConverter]::ToUInt32($record, 42)
        Kind        = 'file'
    }
    Read-ZipLargeSize $entry $extra
    # Many programs write UTF-8 without saying so. What is not UTF-8 is in the code page of DOS.
    try { $entry.Name = [Text.UTF8Encoding]::new($false, $true).GetString($name) } catch { $entry.Name = [Text.Encoding]::GetEncoding(437).GetString($name) }
    $unixType = $record[41] -shr 4
    if ($entry.Name -cmatch '[\\/]\z') { $entry.Kind = 'folder' } elseif ($record[5] -eq 3 -and $unixType -eq 10) { $entry.Kind = 'link' }
    $entry, ($Stream.Position + [BitConverter]::ToUInt16($record, 32))
}

# A number that does not fit in 32 bits is in the extra field of kind 1.
function Read-ZipLargeSize([hashtable] $Entry, [byte[]] $Extra) {
    for ($at = 0; $at + 4 -le $Extra.Length; $at += 4 + [BitConverter]::ToUInt16($Extra, $at + 2)) {
        if ([BitConverter]::ToUInt16($Extra, $at) -ne 1) { continue }
        $next = $at + 4
        foreach ($key in 'Size', 'PackedSize', 'Start') {
            if ($Entry[$key] -ne [uint32]::MaxValue -or $next + 8 -gt $Extra.Length) { continue }
            $Entry[$key] = [BitConverter]::ToInt64($Extra, $next)
            $next += 8
        }
    }
}

function ConvertFrom-ZipTime([int] $Date, [int] $Time) {
    $day = [datetime]::new(1980 + ($Date -shr 9), 1, 1).AddMonths((($Date -shr 5) -band 15) - 1).AddDays(($Date -band 31) - 1)
    $day.AddHours($Time -shr 11).AddMinutes(($Time -shr 5) -band 63).AddSeconds(2 * ($Time -band 31))
}

function Expand-ZipEntry([hashtable] $Unpacking, [IO.Stream] $Stream, [hashtable] $Entry, [IO.Stream] $Output) {
    if ($Entry.IsEncrypted) { Stop-Damaged $Unpacking "$($Entry.Name) is encrypted" }
    if ($Entry.Size -eq 0) { return }
    if (0, 8 -notcontains $Entry.Method) { Stop-Damaged $Unpacking "$($Entry.Name) has a compression that Windows cannot read" }
    $header = Read-ZipRecord $Unpacking $Stream $Entry.Start 30 0x04034b50
    $Stream.Position += [BitConverter]::ToUInt16($header, 26) + [BitConverter]::ToUInt16($header, 28)
    $content = $Stream
    if ($Entry.Method -eq 8) { $content = [IO.Compression.DeflateStream]::new($Stream, [IO.Compression.CompressionMode]::Decompress, $true) }

    # .NET has no function for CRC-32, but gzip's last eight bytes start with it. The rest is thrown away.
    $packed = [IO.MemoryStream]::new()
    $packer = [IO.Compression.GZipStream]::new($packed, [IO.Compression.CompressionLevel]::NoCompression, $true)
    Read-Content $Unpacking $content $Entry.Size {
        $Output.Write($args[0], 0, $args[1])
        $packer.Write($args[0], 0, $args[1])
        $packed.SetLength(0)
    }
    $packer.Dispose()
    if ($Entry.Method -eq 8) { $content.Dispose() }
    if ([BitConverter]::ToUInt32($packed.ToArray(), [int] $packed.Length - 8) -ne $Entry.Checksum) { Stop-Damaged $Unpacking "$($Entry.Name) has the wrong checksum" }
}
