# What is at the path, and the errors that tell of it.

function Stop-Refused([string] $Kind, [string] $Message, [string] $Hint, [Collections.IDictionary] $Details = @{}) {
    $Details['hint'] = $Hint
    Stop-Task $Kind $Message $Details
}

function Stop-WrongType([string] $Path, [hashtable] $Found) {
    switch ($Found.Kind) {
        'file' { Stop-Refused 'wrong-file-type' "$Path is a file, not a folder." 'remove it with ensure=absent, or correct path' }
        'folder' { Stop-Refused 'wrong-file-type' "$Path is a folder, not a file." "put the file's own name in path" }
        'link' { Stop-Refused 'wrong-file-type' "$Path is a link to $($Found.Link)." 'put where it leads in path, or remove it with ensure=absent' }
        default { Stop-Refused 'wrong-file-type' "$Path is a device, a pipe or a socket." 'correct path; this task leaves those alone' }
    }
}

# Runs calls of .NET that may not reach Stop-Task. Quoted names are left out of the reason for a
# failure, as they may be temporary ones.
function Invoke-FileCall([string] $What, [scriptblock] $Call) {
    try { return & $Call } catch { $failure = $_ }
    $cause = $failure.Exception.GetBaseException()
    $hint = 'check the path and its file system, then run the task again'
    $code = $cause.HResult -band 0xffff
    if ($cause -is [UnauthorizedAccessException]) { $hint = 'log in as a user who may, and check that the file is not read-only' }
    if (39, 112 -contains $code) { $hint = 'make room on that file system' }
    if (32, 33, 1175 -contains $code) { $hint = 'stop the program that has the file open' }
    Stop-Refused 'file-failed' "Could not ${What}: $((Get-Reason $failure) -replace "( :)? '.*'")." $hint
}

function Get-NativePath([string] $Path) {
    $ExecutionContext.SessionState.Path.GetUnresolvedProviderPathFromPSPath($Path)
}

function Test-Device([string] $Path) {
    $Path -match '[\\/](CON|PRN|AUX|NUL|COM[0-9]|LPT[0-9]|CONIN\$|CONOUT\$) *(\.[^\\/]*)?\z|\A\\\\[^\\/]+[\\/](pipe|mailslot)[\\/]'
}

# Gives Kind, Folder and Name as an operator would write them, and Native for .NET.
function Find-Target([string] $Path) {
    if (Test-Device $Path) { return @{ Kind = 'special' } }
    Invoke-FileCall "read $Path" { Read-Target $Path }
}

# What cannot be seen is not taken to be missing, as File.Exists would have it.
function Read-Target([string] $Path) {
    $found = @{ Kind = 'missing'; Folder = $Path -replace '[^\\/]*\z'; Name = $Path -replace '\A.*[\\/]'; Native = Get-NativePath $Path }
    try {
        $attributes = [IO.File]::GetAttributes($found.Native)
    } catch [IO.FileNotFoundException], [IO.DirectoryNotFoundException] {
        return $found
    }
    $found.IsFolder = $attributes.HasFlag([IO.FileAttributes]::Directory)
    $found.IsReadOnly = $attributes.HasFlag([IO.FileAttributes]::ReadOnly)
    $found.Kind = 'file'
    if ($found.IsFolder) { $found.Kind = 'folder' }
    # Other reparse points, such as deduplicated files, are what they seem to be.
    if ($attributes.HasFlag([IO.FileAttributes]::ReparsePoint)) {
        $item = Get-Item -LiteralPath $found.Native -Force
        if ('SymbolicLink', 'Junction' -contains $item.LinkType) {
            $found.Kind = 'link'
            $found.Link = @($item.Target)[0]
        }
    }
    $found
}

# It gets in the way of no program that has the file open.
function Open-File([string] $Native) {
    [IO.File]::Open($Native, [IO.FileMode]::Open, [IO.FileAccess]::Read, [IO.FileShare] 'ReadWrite, Delete')
}

function Get-Sha256([string] $Name, [scriptblock] $Open) {
    Invoke-FileCall "read $Name" {
        $stream = & $Open
        try { (Get-FileHash -InputStream $stream -Algorithm SHA256).Hash.ToLowerInvariant() } finally { $stream.Dispose() }
    }
}
