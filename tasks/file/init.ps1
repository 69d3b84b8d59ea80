# The task `file`: brings one path to the wanted content and kind.

param(
    [string] $path,
    # As a string, no content would turn into empty content.
    [object] $content,
    [string] $source,
    [string] $sha256,
    [object] $line,
    [string] $match,
    [object] $block,
    [string] $marker,
    [string] $after,
    [string] $before,
    [bool] $create,
    [string] $ensure,
    [string] $to,
    [string] $mode,
    [string] $owner,
    [string] $group,
    [string] $validate,
    [bool] $backup,
    # As a bool, not giving it would be the same as false.
    [object] $show_diff,
    [string] $_secret_content,
    [bool] $_noop,
    [Parameter(Mandatory = $true)] [string] $_installdir
)

. (Join-Path $_installdir 'volley/tasks/lib/task.ps1')

Invoke-Task 'file/ensure.ps1' {
    Invoke-FileRequest @{
        Path          = $path
        Content       = $content
        Source        = $source
        SourceSha256  = $sha256.ToLowerInvariant()
        Line          = $line
        Match         = $match
        Block         = $block
        Marker        = $marker
        After         = $after
        Before        = $before
        Create        = $create
        Ensure        = $ensure
        To            = $to
        Permissions   = [ordered]@{ mode = $mode; owner = $owner; group = $group }
        Validate      = $validate
        Backup        = $backup
        ShowDiff      = $show_diff
        SecretContent = $_secret_content
    }
}
