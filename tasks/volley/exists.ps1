# Says whether a path exists. It fails if it may not look, since "no" would have a command run again.
param([string] $path, [bool] $_noop)

. "$PSScriptRoot/../../volley/tasks/lib/task.ps1"

Invoke-Task @() {
    $Task.Fields['exists'] = $false
    try {
        $null = [IO.File]::GetAttributes($path)
        $Task.Fields['exists'] = $true
    } catch {
        $cause = $_.Exception.GetBaseException()
        if ($cause -isnot [IO.FileNotFoundException] -and $cause -isnot [IO.DirectoryNotFoundException]) {
            Stop-Task 'file-failed' "Cannot look at ${path}: $(Get-Reason $_)."
        }
    }
    if ($Task.Fields['exists']) { "$path exists" } else { "$path does not exist" }
}
