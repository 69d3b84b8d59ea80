# Reads the record of a step that was sent earlier, and sends its frames again once the step is over.

function Open-Step([hashtable]$Job) { }

# Makes the record if there is none, so that the step cannot start from now on, and notes in it
# what its absence shows.
function Deny-Start([hashtable]$Names, [string]$Path) {
    try { $record = New-PrivateFile $Path } catch { return }
    try {
        $absence = 'removed'
        if (-not [IO.File]::Exists((Get-WitnessPath $Names))) {
            $absence = 'never'
            try {
                New-Witness $Names
                [IO.File]::Delete((Get-WitnessPath $Names))
            } catch { $absence = 'unwitnessed' }
        }
        Write-Text $record "$recordHeader`nabsent $absence;`n"
    } finally { $record.Dispose() }
}

function Open-Reader([string]$Path, [IO.FileShare]$Sharing) {
    [IO.StreamReader]::new([IO.FileStream]::new($Path, [IO.FileMode]::Open, [IO.FileAccess]::Read, $Sharing))
}

# Tells which process and which shell run the step. Returns whether the record has them yet.
function Send-Header([string]$Path) {
    try { $reader = Open-Reader $Path 'ReadWrite, Delete' } catch { return $false }
    try {
        $version, $runner, $shell = $reader.ReadLine(), $reader.ReadLine(), $reader.ReadLine()
    } finally { $reader.Dispose() }
    if ($version -cne $recordHeader -or $runner -notlike 'runner *;') { return $false }
    if ($shell -like 'shell *;') { Add-Frame $shell.TrimEnd(';') }
    Add-Frame $runner.TrimEnd(';').Replace('runner', 'running')
    Send-Frames
    $true
}

# The runner has the record open until the step is over. Returns a reader, or else why there is none.
function Wait-Runner([hashtable]$Names, [string]$Path) {
    $isAnnounced = $false
    while ($true) {
        try { return Open-Reader $Path 'None' } catch { $cause = $_.Exception.GetBaseException() }
        if ($cause -is [UnauthorizedAccessException]) { return 'foreign' }
        if (-not [IO.File]::Exists($Path)) {
            if ($isAnnounced -or [IO.File]::Exists((Get-WitnessPath $Names))) { return 'removed' }
            return 'unwritable'
        }
        if (-not $isAnnounced) { $isAnnounced = Send-Header $Path }
        [Threading.Thread]::Sleep(200)
    }
}

# Returns the step's exit code, which counts only after the frame `finished`.
function Send-Record([IO.StreamReader]$Reader) {
    $version = $Reader.ReadLine()
    if ($version -like 'volley *;' -and $version -cne $recordHeader) { Add-Frame 'absent later'; return 0 }
    # A line that does not end in a semicolon was being written when its runner died.
    while (($entry = $Reader.ReadLine()) -and $entry.EndsWith(';')) {
        $words = $entry.TrimEnd(';')
        if ($words.StartsWith('end ')) { Add-Frame 'finished'; return [int]$words.Substring(4) }
        if ($words -notmatch '^(runner|start) ') { Add-Frame $words }
        if ($step.unsent.Length -gt 60000) { Send-Frames }
    }
    0
}

function Invoke-Step([hashtable]$Job) {
    $step.fault = $null
    Add-Frame "uptime $(Get-SecondsSinceBoot)"
    try { $path = Get-RecordPath $Job.names } catch { Add-Frame 'absent unwritable'; return 0 }
    Deny-Start $Job.names $path
    # While this exists, the runner does not wait for its own link.
    $mutex = [Threading.Mutex]::new($false, "Global\volley-$($Job.step)-collector")
    try { $reader = Wait-Runner $Job.names $path } finally { $mutex.Dispose() }
    if ($reader -is [string]) { Add-Frame "absent $reader"; return 0 }
    try { Send-Record $reader } finally { $reader.Dispose() }
}
