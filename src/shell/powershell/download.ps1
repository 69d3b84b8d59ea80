# Sends a file or folder as entries, whose paths are relative to it.

function Open-Step([hashtable]$Job) { }

function Send-File([string]$Path, [bool]$MayDangle) {
    # A log that is being written can still be read.
    $sharing = [IO.FileShare]::ReadWrite -bor [IO.FileShare]::Delete
    try {
        $file = [IO.FileStream]::new($Path, [IO.FileMode]::Open, [IO.FileAccess]::Read, $sharing)
    } catch [IO.FileNotFoundException], [IO.DirectoryNotFoundException] {
        if (-not $MayDangle) { throw }
        Add-Frame 'other'
        return
    }
    try {
        # An access list has no counterpart in a mode, so the copy is private.
        Add-Frame 'file -rw-------'
        $hash = [Security.Cryptography.SHA256CryptoServiceProvider]::new()
        while ($length = $file.Read($step.buffer, 0, $step.buffer.Length)) {
            [void]$hash.TransformBlock($step.buffer, 0, $length, $null, 0)
            Add-Frame ('data ' + [Convert]::ToBase64String($step.buffer, 0, $length))
            if ($step.unsent.Length -lt 60000) { continue }
            Send-Frames
            if (Test-Stop) { Add-Frame 'signalled'; Close-Step 1 }
        }
        [void]$hash.TransformFinalBlock($step.buffer, 0, 0)
        Add-Frame "digest $([Convert]::ToBase64String($hash.Hash))"
    } finally { $file.Dispose() }
}

function Send-Entry([IO.FileSystemInfo]$Item, [string]$Relative) {
    Add-Frame 'entry'
    Add-Frame "data $(ConvertTo-Base64 $Relative)"
    $isLink = $Relative -ne '.' -and $Item.Attributes -band [IO.FileAttributes]::ReparsePoint
    if ($Item -is [IO.FileInfo]) { Send-File $Item.FullName $isLink; return }
    # Windows has junctions that lead to their own parents.
    if ($isLink) { Add-Frame 'other'; return }
    Add-Frame 'folder'
    foreach ($inner in $Item.GetFileSystemInfos()) { Send-Entry $inner "$Relative/$($inner.Name)" }
}

function Invoke-Step([hashtable]$Job) {
    $step.fault = 'DOWNLOAD_ERROR'
    $step.buffer = [byte[]]::new(49152)
    $path = Resolve-Place $Job.source
    if ([IO.Directory]::Exists($path)) {
        Send-Entry ([IO.DirectoryInfo]::new($path)) '.'
    } elseif ([IO.File]::Exists($path)) {
        Send-Entry ([IO.FileInfo]::new($path)) '.'
    } else {
        throw 'there is no such file or folder, or it may not be seen'
    }
    0
}
