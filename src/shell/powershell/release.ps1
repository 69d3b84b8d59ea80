# The payload that releases outcomes when no further step does. It also removes those that have
# expired with no process left to see to them, as after a reboot.

function Open-Step([hashtable]$Job) { }

function Get-OldFiles([string]$Folder, [string]$Pattern) {
    try { $files = [IO.DirectoryInfo]::new($Folder).GetFiles($Pattern) } catch { return }
    foreach ($file in $files) {
        $isLink = $file.Attributes -band [IO.FileAttributes]::ReparsePoint
        if (-not $isLink -and ([DateTime]::UtcNow - $file.LastWriteTimeUtc).TotalMinutes -ge $keptMinutes) { $file }
    }
}

# The lack of a witness is taken for proof, so a clock that was set forward must not remove one.
function Test-ExpiredWitness([IO.FileInfo]$File) {
    if ($File.Length -gt 20) { return $false }
    $age = (Get-SecondsSinceBoot) - [long][IO.File]::ReadAllText($File.FullName)
    $age -lt 0 -or $age -ge 60 * $keptMinutes
}

function Invoke-Step([hashtable]$Job) {
    foreach ($file in Get-OldFiles (Get-TempFolder $Job.tmpdir) 'volley-kept-*.record') {
        # A record that cannot be had alone belongs to a step that still runs.
        try { $file.Open('Open', 'Read', 'None').Dispose(); $file.Delete() } catch { }
    }
    foreach ($file in Get-OldFiles (Get-WitnessFolder) 'volley-kept-*.witness') {
        try { if (Test-ExpiredWitness $file) { $file.Delete() } } catch { }
    }
    0
}
