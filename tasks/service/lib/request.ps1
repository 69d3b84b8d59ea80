# Checks a request before anything is looked at.

# Also puts an Action in terms of State, Enabled and Refresh.
function Assert-ServiceRequest([hashtable] $Want) {
    Assert-ServiceName 'name' $Want.Name
    $hasEnabled = $null -ne $Want.Enabled
    Assert-Each 'watch' $Want.Watch '\A([A-Za-z]:[\\/]|\\\\[^\\/.?])[^\x00-\x1f<>:"|?*]*\z' 'an absolute path'

    if ($Want.Action -and ($Want.State -or $hasEnabled)) { Stop-Invalid 'action' 'cannot be given with ensure or enable' }
    # Windows has a control for changed parameters, but does not tell whether a service has acted on it.
    if ($Want.Action -eq 'reload') { Stop-Invalid 'action' 'cannot be reload on Windows, whose services have no reload; use restart' }
    if ($Want.OnChange -eq 'reload') { Stop-Invalid 'on_change' 'cannot be reload on Windows, whose services have no reload; use restart' }
    if ($Want.OnChange -and $Want.Action -eq 'restart') { Stop-Invalid 'on_change' 'cannot be given with action=restart' }
    if ($Want.OnChange -and $Want.Watch.Count -eq 0) { Stop-Invalid 'on_change' 'needs watch to go with it' }
    $mayRestart = $Want.Refresh -or $Want.Watch.Count -gt 0
    switch -CaseSensitive ($Want.Action) {
        'start' { $Want.State = 'running' }
        'stop' { $Want.State = 'stopped' }
        'restart' { $Want.State = 'running'; $Want.Refresh = $true }
        'enable' { $Want.Enabled = $true }
        'disable' { $Want.Enabled = $false }
        'status' { if ($mayRestart) { Stop-Invalid 'action' 'cannot be status with watch or refresh' } }
        '' {
            if ($mayRestart -or $Want.State -or $hasEnabled) { break }
            Stop-Invalid 'name' 'needs action, ensure, enable, watch or refresh to go with it'
        }
    }
    if ($Want.State -eq 'stopped' -and $mayRestart) {
        Add-Warning 'The parameters watch and refresh have no effect on a service that is to be stopped.'
    }
    if ($Want.Validate -and ($Want.State -eq 'stopped' -or -not ($Want.State -or $mayRestart))) {
        Add-Warning 'The parameter validate has no effect where nothing is to be started, restarted or reloaded.'
    }
}
