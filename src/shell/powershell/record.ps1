# Finds, makes and removes the files in which a step's outcome is kept. A later Volley must read what
# an earlier one left, so this is a stored format: docs/internals/outcomes.md describes it.

$recordHeader = 'volley 1;'
$keptMinutes = 20 * 60

function Get-TempFolder([string]$Tmpdir) {
    if ($Tmpdir) { Resolve-Place $Tmpdir } else { [IO.Path]::GetTempPath() }
}

function Get-RecordPath([hashtable]$Names) {
    [IO.Path]::Combine((Get-TempFolder $Names.tmpdir), $Names.record)
}

# This folder is the same for every login, and is not emptied with the temporary ones.
function Get-WitnessFolder {
    if ($onWindows) { [Environment]::GetFolderPath('CommonApplicationData') } else { '/dev/shm' }
}

function Get-WitnessPath([hashtable]$Names) {
    [IO.Path]::Combine((Get-WitnessFolder), $Names.witness)
}

# This clock starts at boot, and nobody can set it.
function Get-SecondsSinceBoot {
    [long]([Diagnostics.Stopwatch]::GetTimestamp() / [Diagnostics.Stopwatch]::Frequency)
}

# Fails if the file exists. For as long as the stream is open, no other process can have it alone.
function New-PrivateFile([string]$Path) {
    if (-not $onWindows) {
        $options = @{ Mode = 'CreateNew'; Access = 'Write'; BufferSize = 0; UnixCreateMode = 'UserRead, UserWrite' }
        return [IO.FileStream]::new($Path, [IO.FileStreamOptions]$options) # not on Windows
    }
    $user = [Security.Principal.WindowsIdentity]::GetCurrent().User.Value
    $private = [Security.AccessControl.FileSecurity]::new()
    $private.SetSecurityDescriptorSddlForm("D:P(A;;FA;;;SY)(A;;FA;;;BA)(A;;FA;;;$user)", 'Access')
    $rights = [Security.AccessControl.FileSystemRights]::Write
    if ($PSVersionTable.PSVersion.Major -gt 5) {
        return [IO.FileSystemAclExtensions]::Create([IO.FileInfo]::new($Path), 'CreateNew', $rights, 'Read', 1, 'None', $private) # not in 5.1
    }
    [IO.FileStream]::new($Path, [IO.FileMode]::CreateNew, $rights, [IO.FileShare]::Read, 1, [IO.FileOptions]::None, $private)
}

function Write-Text([IO.Stream]$File, [string]$Text) {
    $bytes = $utf8.GetBytes($Text)
    $File.Write($bytes, 0, $bytes.Length)
    $File.Flush()
}

function New-Witness([hashtable]$Names) {
    $witness = New-PrivateFile (Get-WitnessPath $Names)
    try { Write-Text $witness (Get-SecondsSinceBoot) } finally { $witness.Dispose() }
}

# Removes the outcomes that the journal has. What a virus scanner holds on to expires instead.
function Remove-Released([object[]]$Released) {
    foreach ($names in $Released) {
        for ($attempt = 1; $attempt -le 4; $attempt++) {
            try {
                [IO.File]::Delete((Get-WitnessPath $names))
                [IO.File]::Delete((Get-RecordPath $names))
                break
            } catch [IO.IOException] { [Threading.Thread]::Sleep(100 * $attempt) } catch { break }
        }
    }
}
