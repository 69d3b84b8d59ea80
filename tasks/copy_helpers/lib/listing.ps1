# Lists what the destination has at the source's paths. It enters no link at or below the destination.

. Import-Library 'volley/parameters.ps1', 'file/request.ps1', 'file/target.ps1', 'file/secrecy.ps1'

# The folder with what Volley has sent.
$SentFolder = Join-Path $ModulesFolder 'copy_helpers/files'

# Gives the lines of one of those files, each as its fields.
function Read-SentTable([string] $Name) {
    $file = Join-Path $SentFolder $Name
    if (-not [IO.File]::Exists($file)) { Stop-Task 'invalid-parameter' "This task is only a part of the plan step 'copy'." }
    foreach ($line in [IO.File]::ReadAllLines($file, [Text.Encoding]::UTF8)) { , $line.Split([char] 9) }
}

function ConvertTo-HexText([byte[]] $Bytes) { [BitConverter]::ToString($Bytes).Replace('-', '').ToLowerInvariant() }

# A line is ASCII, and so the same in every code page.
function Format-Line([string] $Words, [string] $Text) {
    if ($Text -cmatch '[^ -~]') { return "$Words x" + (ConvertTo-HexText ([Text.Encoding]::UTF8.GetBytes($Text))) }
    "$Words =$Text"
}

# Volley writes a relative path with slashes, and that of the destination itself as the empty text.
function Join-Relative([string] $Folder, [string] $Relative) {
    [IO.Path]::Combine($Folder, $Relative.Replace([char] '/', [IO.Path]::DirectorySeparatorChar))
}

# Gives the destination's Root as .NET takes it, the listing's Lines and their Fingerprint, the
# FoundFiles, and the Leftovers of earlier tries at this copy.
function Get-Listing([string] $Destination, [bool] $Delete, [string] $StagePrefix) {
    $entries = @(Read-SentTable 'entries.txt')
    Assert-Absolute 'destination' $Destination
    $found = Find-Target $Destination
    if ($found.Kind -eq 'special') { Stop-WrongType $Destination $found }
    $listing = @{
        Root        = [IO.Path]::GetFullPath($found.Native)
        StagePrefix = ".volley-file.$StagePrefix-"
        Lines       = [Collections.Generic.List[string]]::new()
        FoundFiles  = [Collections.Generic.List[string]]::new()
        Leftovers   = [Collections.Generic.List[string]]::new()
    }
    $parent = [IO.Path]::GetDirectoryName($listing.Root)
    if (-not [IO.Directory]::Exists($(if ($parent) { $parent } else { $listing.Root }))) {
        Stop-Refused 'parent-missing' "The folder of $Destination does not exist." 'make it first, with the task file and ensure=directory'
    }
    Invoke-FileCall "read $Destination" {
        $listing.Lines.Add((Format-Line 'root' $listing.Root))
        # The right to write in a folder does not bring the right to list its parent.
        if ($parent) { try { Add-Name $listing $parent $null } catch [UnauthorizedAccessException] { } }
        Add-Entry $listing $entries $Delete
    }
    $text = [Text.Encoding]::UTF8.GetBytes($listing.Lines -join "`n")
    $listing.Fingerprint = ConvertTo-HexText ([Security.Cryptography.SHA256CryptoServiceProvider]::new().ComputeHash($text))
    $listing
}

# What is found is described as `stat` would. A file counts as open to other users, unless Volley asks
# about that and its access list says otherwise.
function Add-Entry([hashtable] $Listing, [object[]] $Entries, [bool] $Delete) {
    $entered = @{ '' = $true }
    foreach ($fields in $Entries) {
        $number, $parent, $kind, $asksAccess, $relative = $fields
        if (-not $entered[$parent]) { continue }
        $path = Join-Relative $Listing.Root $relative
        $info = [IO.FileInfo]::new($path)
        $attributes = [int] $info.get_Attributes()
        if ($attributes -eq -1) { continue }
        $Listing.Lines.Add("found =$number")
        if (($attributes -band [IO.FileAttributes]::ReparsePoint) -and (Read-Target $path).Kind -eq 'link') {
            $Listing.Lines.Add('stat =a1ff 0 0 1')
        } elseif ($attributes -band [IO.FileAttributes]::Directory) {
            $Listing.Lines.Add('stat =41ed 0 0 1')
            if ($kind -ne 'folder') { continue }
            $entered[$number] = $true
            Add-Name $Listing $path $(if ($Delete) { $number })
        } else {
            $mode = if ($asksAccess -eq 'true' -and -not (Test-OpenToAll $path)) { '8180' } else { '81a4' }
            $Listing.Lines.Add("stat =$mode 0 0 1 $($info.Length) $($info.LastWriteTimeUtc.Ticks)")
            if ($kind -eq 'file') { $Listing.FoundFiles.Add($path) }
        }
    }
}

# Notes the leftovers in a folder. Given the number of the source's entry, it lists all the other names.
function Add-Name([hashtable] $Listing, [string] $Folder, [string] $Number) {
    $pattern = if ($Number) { '*' } else { $Listing.StagePrefix + '*' }
    foreach ($path in [IO.Directory]::GetFileSystemEntries($Folder, $pattern)) {
        $name = [IO.Path]::GetFileName($path)
        if ($name.StartsWith($Listing.StagePrefix, [StringComparison]::Ordinal)) {
            $Listing.Leftovers.Add($path)
        } elseif ($Number -and -not $name.StartsWith('.volley-', [StringComparison]::Ordinal)) {
            $Listing.Lines.Add((Format-Line "name $Number" $name))
        }
    }
}
