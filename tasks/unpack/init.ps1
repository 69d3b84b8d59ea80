# The task `unpack`: makes a folder from an archive.

param(
    [string] $source,
    [string] $sha256,
    [string] $destination,
    [int] $strip,
    [string] $owner,
    [string] $group,
    [string[]] $may_change,
    [bool] $replace,
    [bool] $_noop,
    [Parameter(Mandatory = $true)] [string] $_installdir
)

. (Join-Path $_installdir 'volley/tasks/lib/task.ps1')

Invoke-Task 'unpack/ensure.ps1' {
    Invoke-UnpackRequest @{
        Source       = $source
        SourceSha256 = $sha256.ToLowerInvariant()
        Path         = $destination
        Strip        = $strip
        Owner        = $owner
        Group        = $group
        MayChange    = $may_change
        MayReplace   = $replace
    }
}
