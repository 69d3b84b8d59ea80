# The preflight checks of free space and of stopped services. Needs checks.ps1.

. Import-Library 'volley/services.ps1'

# A path is judged by its drive, and a drive is reported once.
function Add-DiskCheck([int] $Megabytes, [string] $Path) {
    $root = $Path.Substring(0, 1).ToUpperInvariant() + ':\'
    try {
        $free = [long] [Math]::Floor([IO.DriveInfo]::new($root).get_AvailableFreeSpace() / 1MB)
    } catch {
        return Add-FailedCheck 'disk' ("Windows did not tell the free space of $Path ($(Get-Reason $_)); " +
            'check that the drive exists and responds')
    }
    Add-PathWarning $Path $root
    if ($Checks.Drives -contains $root) { return }
    $Checks.Drives += $root
    if ($free -ge $Megabytes) {
        Add-PassedCheck 'disk' "$root has $free MB free"
    } else {
        Add-FailedCheck 'disk' "$root has $free MB free and needs $Megabytes MB; make room, or lower min_free_mb"
    }
}

# Says so where the drive's free space may not be the path's.
function Add-PathWarning([string] $Path, [string] $Root) {
    $walked = $Root.TrimEnd('\')
    foreach ($part in @($Path.Substring(2) -split '[\\/]' | Where-Object { $_ })) {
        $walked += "\$part"
        try {
            $item = Get-Item -LiteralPath $walked -Force
        } catch [Management.Automation.ItemNotFoundException] {
            return Add-Warning "$Path does not exist, so the space under $Root was checked"
        } catch {
            return Add-Warning "$Path could not be looked at, so the space under $Root was checked"
        }
        if ($item.Attributes -band [IO.FileAttributes]::ReparsePoint) {
            return Add-Warning "$walked is a link or a mounted volume, and only the space under $Root was checked"
        }
    }
}

function Add-StoppedCheck([string] $Service, [switch] $MayBeMissing) {
    $found = Get-ServiceState $Service
    switch ($found.State) {
        'stopped' { Add-PassedCheck 'service' "$Service is stopped" }
        'missing' {
            Add-PassedCheck 'service' "there is no service $Service"
            if (-not $MayBeMissing) { Add-Warning "there is no service $Service, so it counts as stopped; check the name" }
        }
        'stopping' { Add-FailedCheck 'service' "$Service is still stopping ($($found.Detail)); wait until it has stopped" }
        'unknown' {
            Add-FailedCheck 'service' "the state of $Service is unknown ($($found.Detail)); check that this user may query it"
        }
        default { Add-FailedCheck 'service' "$Service is $($found.State) ($($found.Detail)); stop it first" }
    }
}
