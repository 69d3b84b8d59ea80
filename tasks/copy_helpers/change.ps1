# The second half of the step `copy`: makes the changes that Volley has worked out from the survey.

param(
    [string] $destination,
    [bool] $delete,
    [string] $stage_prefix,
    [string] $fingerprint,
    [string] $validate,
    [bool] $backup,
    # As a bool, not giving it would be the same as false.
    [object] $show_diff,
    [bool] $_noop,
    [Parameter(Mandatory = $true)] [string] $_installdir
)

. (Join-Path $_installdir 'volley/tasks/lib/task.ps1')

Invoke-Task 'copy_helpers/commit.ps1' {
    Invoke-Copy @{
        Destination = $destination
        Delete      = $delete
        StagePrefix = $stage_prefix
        Fingerprint = $fingerprint
        Validate    = $validate
        Backup      = $backup
        ShowDiff    = $show_diff
    }
}
