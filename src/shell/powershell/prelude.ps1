# Opens every step's script. The rest of it defines Open-Step, called before any file arrives, and
# Invoke-Step, called only once all of the input has. No cmdlet is used: loading one is slow.

$utf8 = [Text.UTF8Encoding]::new($false)
$onWindows = [IO.Path]::DirectorySeparatorChar -eq '\'
$step = @{
    stdout = [Console]::OpenStandardOutput()
    unsent = [Text.StringBuilder]::new()
    frames = 0
    # How much input has come. $line is still this script.
    length = [long]$line.Length + 1
    # The issue code for whatever fails next. Without one, the outcome is unknown.
    fault = 'WRITE_ERROR'
    # The folder to remove on the way out, once it is ours.
    owned = $null
    # A child process that has been started, and has yet to be given anything to run.
    idleChild = $null
    # The record that the frames are copied to, if the step's outcome is kept.
    record = $null
}

function Add-Frame([string]$Words) {
    if ($step.record) { Add-Record $Words }
    $step.frames += 1
    [void]$step.unsent.Append($step.job.token).Append(" $($step.frames) ").Append($Words).Append(";`n")
}

function Send-Frames {
    $bytes = $utf8.GetBytes($step.unsent.ToString())
    [void]$step.unsent.Clear()
    if ($step.record) { Send-KeptFrames $bytes; return }
    $step.stdout.Write($bytes, 0, $bytes.Length)
    $step.stdout.Flush()
}

function ConvertTo-Base64([string]$Text) {
    [Convert]::ToBase64String($utf8.GetBytes($Text))
}

# Nothing in a path is evaluated but a leading ~ or variable.
function Resolve-Place([string]$Path) {
    if ($Path -match '^~(?=$|[\\/])') {
        $Path = $HOME + $Path.Substring(1)
    } elseif ($Path -match '^(\$env:(?<n>\w+(\(x86\))?)|\$\{env:(?<n>[^}]+)\}|%(?<n>[\w()]+)%)') {
        $value = [Environment]::GetEnvironmentVariable($Matches.n)
        if (-not $value) { throw "the variable $($Matches.n) is not set" }
        $Path = $value + $Path.Substring($Matches[0].Length)
    }
    # Windows would look in the drive's current folder, which is the user's profile or the root.
    if ($onWindows -and $Path -match '^[A-Z]:(?![\\/])') {
        throw "$Path is not a full path; write $($Path.Insert(2, '\')) to start at the root of the drive"
    }
    [IO.Path]::GetFullPath($Path.Replace([char]'\', [IO.Path]::DirectorySeparatorChar))
}

# Other payloads speak to this one by making a mutex.
function Test-Mutex([string]$Name) {
    $mutex = $null
    [Threading.Mutex]::TryOpenExisting("Global\volley-$Name", [ref]$mutex)
    if ($mutex) { $mutex.Dispose() }
}

function Test-Stop { Test-Mutex $step.job.token }

function Clear-ReadOnly([IO.FileSystemInfo]$Item) {
    if ($Item.Attributes -band [IO.FileAttributes]::ReparsePoint) { return }
    $Item.Attributes = $Item.Attributes -band -bnot [IO.FileAttributes]::ReadOnly
    if ($Item -is [IO.DirectoryInfo]) {
        foreach ($inner in $Item.GetFileSystemInfos()) { Clear-ReadOnly $inner }
    }
}

# A virus scanner may hold a file for a moment.
function Remove-Owned {
    if ($step.idleChild) { try { $step.idleChild.Kill() } catch { } }
    if ($step.file) { try { $step.file.Dispose() } catch { } }
    for ($attempt = 0; $step.owned -and [IO.Directory]::Exists($step.owned); $attempt++) {
        if ($attempt -eq 4) { Add-Frame 'leftover'; return }
        try {
            if ($attempt) {
                [Threading.Thread]::Sleep(200 * $attempt)
                Clear-ReadOnly ([IO.DirectoryInfo]::new($step.owned))
            }
            [IO.Directory]::Delete($step.owned, $true)
        } catch { }
    }
}

function Close-Step([int]$Code) {
    Remove-Owned
    Add-Frame "end $Code"
    if ($step.record) { Close-Record } else { Send-Frames }
    exit 0
}

function Stop-Step([Management.Automation.ErrorRecord]$Cause) {
    if (-not $step.fault -or -not $step.job) { throw $Cause }
    Add-Frame "say $(ConvertTo-Base64 $Cause.Exception.GetBaseException().Message)"
    Add-Frame "fault $($step.fault)"
    Close-Step 1
}

function Read-Line([string]$Line) {
    try {
        $kind, $words = $Line.TrimEnd(';').Split(' ')
        switch ($kind) {
            'job' { $step.job, $step.delivery = (Read-Values $words).ToArray(); Open-Step $step.job }
            'go' { $step.complete = $step.length -eq [long]$words }
            default { Receive-Entry $kind $words }
        }
        $step.length += $Line.Length + 1
    } catch { Stop-Step $_ }
}

function Complete-Input {
    if (-not $step.complete) { Remove-Owned; return }
    try {
        if ($step.delivery.released) { Remove-Released $step.delivery.released }
        if ($step.job.kept) { Open-Record $step.job.kept }
        Add-Frame "start $PID"
        Send-Frames
        Close-Step (Invoke-Step $step.job)
    } catch { Stop-Step $_ }
}
