# The task `unpack` for the driver: what the destination holds, and whether it may be replaced.
#
# Three lists of entries are compared: the record of what was unpacked, what is there now, and what
# the archive has. The first two suffice to tell that nothing is due. A folder is only ever replaced
# whole, and unasked only if all that it has can be had again from an archive.

. Import-Library 'volley/driver.ps1', 'volley/parameters.ps1', 'volley/scratch.ps1', 'volley/download.ps1'
. Import-Library 'file/target.ps1', 'file/request.ps1', 'file/source.ps1', 'file/replace.ps1', 'unpack/survey.ps1', 'unpack/stage.ps1'

# How long it waits for another run that is changing the same path.
$ClaimSeconds = 120
$DiffMaxLines = 50

function Invoke-UnpackRequest([hashtable] $Want) {
    $Task.Fields = [ordered]@{ sha256 = $null; backup_path = $null; diff = $null }
    Assert-UnpackRequest $Want
    $Task.LockName, $Task.LockAdvice = $Want.Path, 'let it finish'
    $steps = @{
        Observe = 'Get-DestinationState'; Compare = 'Compare-Destination'; Libraries = 'unpack/archive.ps1'
        Prepare = 'Expand-Source'; Apply = { & $args[2].Function $args[0] $args[1] $args[2] }; Unverified = 'Stop-Unverified'
    }
    if (-not $Task.DryRun) { Clear-KilledRun $Want }
    try { Invoke-Driver $steps $Want $ClaimSeconds } finally { Close-Stage $Want }
}

# Also sets Url, if the source is one. Source is then what messages show of it.
function Assert-UnpackRequest([hashtable] $Want) {
    Assert-Absolute 'destination' $Want.Path
    $Want.Path = $Want.Path -creplace '(?<=[^:\\/])[\\/]+\z'
    if ($Want.Path -cmatch '[\\/]\.{0,2}\z') { Stop-Invalid 'destination' "must end in the folder's own name" }
    if (Test-Url $Want.Source) {
        Assert-Url 'source' $Want.Source
        $Want.Url = $Want.Source
        $Want.Source = Format-Url $Want.Url
        if (-not $Want.SourceSha256) { Stop-Invalid 'sha256' 'is needed with a URL, to tell without a download whether the archive is unpacked' }
    } elseif ($Want.Source -cnotmatch '\A([A-Za-z]:[\\/]|\\\\)') {
        Stop-Invalid 'source' 'must be an http:// or https:// URL, or an absolute path on the target'
    } else {
        Assert-Absolute 'source' $Want.Source
    }
    foreach ($name in 'owner', 'group') { if ($Want[$name]) { Add-Warning "The parameter $name has no effect on Windows." } }
}

function Assert-LocalArchive([hashtable] $Want) {
    if (-not (Test-Device $Want.Source) -and [IO.File]::Exists((Get-NativePath $Want.Source))) { return }
    Stop-Refused 'source-invalid' "$($Want.Source) is not a readable file on the target." 'upload it first, or give a URL'
}

# Sets the field sha256 if the destination is just what is wanted.
function Get-DestinationState([hashtable] $Want) {
    $Task.Fields['sha256'] = $null
    $found = Find-Target $Want.Path
    if (-not $Want.SourceSha256) {
        Assert-LocalArchive $Want
        $Want.SourceSha256 = Get-Sha256 $Want.Source { Open-Wanted $Want }
    }
    $found.Heading, $found.Recorded, $found.Present = '', @{}, @{}
    if ($found.Kind -eq 'folder') {
        $found.Heading, $found.Recorded = Read-Record $Want.Path $found.Native
        $found.Present = Get-EntryList $Want $found.Native $found.Recorded
    }
    if ($found.Heading -ceq (Format-RecordHeading $Want) -and -not (Test-Drifted $Want $found)) { $Task.Fields['sha256'] = $Want.SourceSha256 }
    # This is the claim that `file` takes for the path.
    $found.Claim = 'file.' + $Want.Path.Substring([Math]::Max(0, $Want.Path.Length - 200))
    $found
}

function Compare-Destination([hashtable] $Want, [hashtable] $Found) {
    $path = $Want.Path
    if ($Found.Kind -eq 'link') { Stop-Refused 'wrong-file-type' "$path is a link to $($Found.Link)." 'put where it leads in destination' }
    if ('missing', 'folder' -notcontains $Found.Kind) { Stop-Refused 'wrong-file-type' "$path is not a folder." 'remove it first, or correct destination' }
    if ($Task.Fields['sha256']) {
        $added = @($Found.Present.psbase.Keys | Where-Object { -not $Found.Recorded.ContainsKey($_) }).Count
        return "$path already holds the archive$(if ($added) { "; entries added since: $added" })"
    }
    if (-not [IO.Directory]::Exists([IO.Path]::GetDirectoryName($Found.Native))) {
        Stop-Refused 'parent-missing' "The folder that is to hold $path does not exist." 'make it first, with the task file and ensure=directory'
    }
    $change = (New-Change "unpack the archive into $path" "unpacked the archive into $path") + @{ Function = 'Switch-Folder' }
    # What else there is to say depends on what the archive has.
    if ($null -eq $Want.Packed) { return $change }
    $differences = Get-Difference $Found.Present $Want.Packed
    $change.Expected = @{ sha256 = $Want.SourceSha256; diff = Format-ListDiff $differences }
    if ($Found.Present.psbase.Count -gt 0) { Compare-WithArchive $Want $Found $differences $change }
    $change
}

# Corrects the change for a folder that is not empty.
function Compare-WithArchive([hashtable] $Want, [hashtable] $Found, [hashtable] $Differences, [hashtable] $Change) {
    $path = $Want.Path
    # A folder that someone else has filled becomes ours only if it has nothing but the archive.
    $differing = @($Differences.psbase.Keys | Where-Object { $Differences[$_] -ne '-' -or $Found.Recorded.ContainsKey($_) -or -not $Found.Heading })
    if ($differing.Count -eq 0) {
        $Change.Infinitive, $Change.Past = "record that $path holds the archive", "recorded that $path holds the archive"
        $Change.Function, $Change.Expected.diff = 'Set-Record', $null
        return
    }
    $object = "$path with the archive's content"
    $atRisk = @(Get-EntryAtRisk $Found.Present $Found.Recorded $Want.Packed)
    if ($atRisk.Count -gt 0) {
        if (-not $Found.Heading -or -not $Want.MayReplace) { Stop-WouldLose $path $Found $atRisk }
        $Change.KeepsOld = $true
        $object += ', keeping the old folder'
    }
    $Change.Infinitive, $Change.Past = "replace $object", "replaced $object"
}

# A folder without a record may be one that others share, such as Program Files, so nothing replaces it.
function Stop-WouldLose([string] $Path, [hashtable] $Found, [string[]] $Names) {
    [array]::Sort($Names, [StringComparer]::Ordinal)
    $list = (@($Names | Select-Object -First 5) -join ', ') + $(if ($Names.Count -gt 5) { ', ...' })
    if (-not $Found.Heading) {
        $message = "$Path was not made by this task, and has other content than the archive ($list), so it was left as it was."
        Stop-Refused 'destination-in-use' $message 'give the archive a folder of its own, or move this one away first'
    }
    $message = "Replacing $Path would lose what was altered or added there ($list), so it was left as it was."
    Stop-Refused 'destination-changed' $message 'give replace=true to replace it and keep the old folder; for changes that are meant, see may_change'
}

function Format-ListDiff([hashtable] $Differences) {
    $names = [string[]] @($Differences.psbase.Keys)
    [array]::Sort($names, [StringComparer]::Ordinal)
    $lines = @($names | Select-Object -First $DiffMaxLines | ForEach-Object { "$($Differences[$_]) $_`n" })
    if ($names.Count -gt $DiffMaxLines) { $lines += "There are $($names.Count - $DiffMaxLines) more.`n" }
    if ($lines.Count -gt 0) { $lines -join '' }
}

function Stop-Unverified([hashtable] $Want) {
    Stop-Refused 'verify-failed' "$($Want.Path) does not hold what was just put there." 'find out what else writes to it'
}
