# Copies a step's frames to its record, and sees to it that a record which is never released goes.

# Windows ends a WinRM shell, and so this process, after 30 idle minutes.
$minutesInShell = 10

# A step with a receipt runs only if it has made its record. A collector that came first has made
# the record itself, so that the step cannot start after Volley was told that it never did.
function Open-Record([hashtable]$Kept) {
    $step.fault = 'KEEP_ERROR'
    $path = Get-RecordPath $Kept.names
    $record = New-PrivateFile $path
    $header = "$recordHeader`nrunner $PID;`n"
    if ($step.delivery.shell) { $header += "shell $(ConvertTo-Base64 $step.delivery.shell);`n" }
    try { Write-Text $record $header } catch {
        try { $record.Dispose() } catch { }
        [IO.File]::Delete($path)
        throw
    }
    # A collector that cannot make a witness either does not take the lack of one for proof.
    try { New-Witness $Kept.names } catch { }
    $step.record = @{ path = $path; file = $record; headerLength = $header.Length; out = $Kept.limit; err = $Kept.limit }
}

function Add-Record([string]$Words) {
    $record = $step.record
    $stream = $Words.Substring(0, 3)
    if ($stream -in 'out', 'err') {
        if ($record[$stream] -le 0) { return }
        $record[$stream] -= [Math]::Floor(($Words.TrimEnd('=').Length - 4) * 3 / 4)
        if ($record[$stream] -le 0) { $Words += ";`ncut $stream" }
    }
    try { Write-Text $record.file "$Words;`n" } catch {
        # The disk is full. The output makes room for the exit code.
        $record.out = $record.err = 0
        try {
            $record.file.SetLength($record.headerLength)
            Write-Text $record.file "full;`n"
            if ($stream -notin 'out', 'err') { Write-Text $record.file "$Words;`n" }
        } catch { }
    }
}

# A link that has fallen silent holds the step up only until a collector has come in its place.
function Send-KeptFrames([byte[]]$Bytes) {
    if ($step.isLinkLost) { return }
    try {
        $step.writing = $step.stdout.WriteAsync($Bytes, 0, $Bytes.Length)
        while ($step.record.file -and -not $step.isLinkLost -and -not $step.writing.Wait(200)) {
            $step.isLinkLost = Test-Mutex "$($step.job.token)-collector"
        }
    } catch { $step.isLinkLost = $true }
}

# Returns whether the record is still there when it is this old. A sleeper has only this function.
function Wait-Record([string]$Path, [int]$Minutes) {
    for ($pause = 50; ; $pause = [Math]::Min($pause + 10, 2000)) {
        $file = [IO.FileInfo]::new($Path)
        if (-not $file.Exists) { return $false }
        if (([DateTime]::UtcNow - $file.LastWriteTimeUtc).TotalMinutes -ge $Minutes) { return $true }
        [Threading.Thread]::Sleep($pause)
    }
}

# Has WMI start a process outside the shell, which removes the record when it expires.
function Start-Sleeper([string]$Path) {
    $code = "`$path = [Text.Encoding]::UTF8.GetString([Convert]::FromBase64String('$(ConvertTo-Base64 $Path)'))`n" +
    "if (& { ${function:Wait-Record} } `$path $keptMinutes) { [IO.File]::Delete(`$path) }"
    $encoded = [Convert]::ToBase64String([Text.Encoding]::Unicode.GetBytes($code))
    $powershell = [Diagnostics.Process]::GetCurrentProcess().MainModule.FileName
    $breakAwayFromJob = @{ CreateFlags = [uint32]0x01000000 }
    $startup = New-CimInstance -CimClass (Get-CimClass -ClassName Win32_ProcessStartup) -Property $breakAwayFromJob -ClientOnly
    $created = Invoke-CimMethod -ClassName Win32_Process -MethodName Create -OperationTimeoutSec 60 -Arguments @{
        CommandLine               = "`"$powershell`" -NoProfile -NonInteractive -EncodedCommand $encoded"
        ProcessStartupInformation = $startup
    }
    $created.ReturnValue -eq 0
}

# Sends the last frames, and waits for the release. Nothing here can tell whether they arrive.
function Close-Record {
    $path = $step.record.path
    try { $step.record.file.Dispose() } catch { }
    $step.record.file = $null
    Send-Frames
    if ($step.delivery.shell -and (Wait-Record $path $minutesInShell)) {
        try { if (Start-Sleeper $path) { return } } catch { }
    }
    if (Wait-Record $path $keptMinutes) { [IO.File]::Delete($path) }
    # Something else may have removed the record, while the frames are still on their way.
    if (-not $step.isLinkLost) { try { [void]$step.writing.Wait(60000) } catch { } }
}
