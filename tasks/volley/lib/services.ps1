# Reads the state of a Windows service.
#
# Get-Service will not do: it takes names for patterns, and calls a service that it may not query missing.

$ServicesKey = 'SYSTEM\CurrentControlSet\Services'

# Gives Boot, System, Automatic, Manual or Disabled, or nothing. The controller tells this only from
# .NET 4.6.1. Needs registry.ps1.
function Get-StartType([string] $Service) {
    $start = (Read-RegistryKey "$ServicesKey\$Service" 'Start')['Start']
    if ($null -ne $start) { @{ 0 = 'Boot'; 1 = 'System'; 2 = 'Automatic'; 3 = 'Manual'; 4 = 'Disabled' }[[int] $start] }
}

# Gives State (running, starting, stopping, paused, stopped, missing or unknown), and Detail in
# Windows' own words.
function Get-ServiceState([string] $Service) {
    $serviceDoesNotExist = 1060
    Add-Type -AssemblyName System.ServiceProcess
    $controller = $null
    try {
        $controller = [ServiceProcess.ServiceController]::new($Service)
        # Read as a property, its exceptions would be dropped.
        $status = [string] $controller.get_Status()
    } catch {
        $cause = $_.Exception.GetBaseException()
        if ($cause -is [ComponentModel.Win32Exception] -and $cause.NativeErrorCode -eq $serviceDoesNotExist) {
            return @{ State = 'missing'; Detail = '' }
        }
        return @{ State = 'unknown'; Detail = Get-Reason $_ }
    } finally {
        if ($null -ne $controller) { $controller.Dispose() }
    }
    $states = @{
        Running = 'running'; StartPending = 'starting'; ContinuePending = 'starting'
        Stopped = 'stopped'; StopPending = 'stopping'; Paused = 'paused'; PausePending = 'paused'
    }
    if (-not $states.ContainsKey($status)) { return @{ State = 'unknown'; Detail = $status } }
    @{ State = $states[$status]; Detail = $status }
}
