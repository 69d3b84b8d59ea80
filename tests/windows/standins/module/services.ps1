# The service control manager, with what WMI and the event log know of its services.

# ServiceProcess.ServiceController
class StandInService {
    hidden [string] $Name

    StandInService([string] $name) { $this.Name = $name }

    hidden [void] Refuse([int] $code) {
        $texts = @{
            5    = 'Access is denied'
            1051 = 'A stop control has been sent to a service that other running services are dependent on'
            1056 = 'An instance of the service is already running'
            1058 = 'The service cannot be started, either because it is disabled or because it has no enabled devices associated with it'
            1060 = 'The specified service does not exist as an installed service'
            1061 = 'The service cannot accept control messages at this time'
            1062 = 'The service has not been started'
            1069 = 'The service did not start due to a logon failure'
        }
        $cause = [ComponentModel.Win32Exception]::new($code, $texts[$code])
        throw [InvalidOperationException]::new("Cannot use service $($this.Name) on computer '.'.", $cause)
    }

    hidden [string] File() {
        $files = [IO.Directory]::GetFiles("$env:WINDOWS_STATE/services").Where({ [IO.Path]::GetFileName($_) -eq $this.Name })
        if (-not $files) { $this.Refuse(1060) }
        return $files[0]
    }

    hidden [object] Setting([string] $key) {
        $file = $this.File() + '.json'
        return [IO.File]::Exists($file) ? (ConvertFrom-Json ([IO.File]::ReadAllText($file)) -AsHashtable)[$key] : $null
    }

    hidden [string] Key() { return "SYSTEM\CurrentControlSet\Services\$($this.Name)" }

    hidden [void] Note([string] $order) {
        if ([IO.File]::Exists("$env:WINDOWS_STATE/not-elevated")) { $this.Refuse(5) }
        if ($this.Setting('Refuses')) { $this.Refuse($this.Setting('Refuses')) }
        [IO.File]::AppendAllText("$env:WINDOWS_STATE/services.log", "$order $($this.get_ServiceName())`n")
    }

    # The rename keeps readers from seeing half a file.
    hidden [void] Obey([string] $order, [string] $status) {
        $this.Note($order)
        $draft = "$env:WINDOWS_STATE/status.$([guid]::NewGuid())"
        [IO.File]::WriteAllText($draft, $status)
        [IO.File]::Move($draft, $this.File(), $true)
    }

    [string] get_ServiceName() { return [IO.Path]::GetFileName($this.File()) }

    [string] get_DisplayName() { return $this.get_ServiceName() }

    [string] get_Status() {
        $status = [IO.File]::ReadAllText($this.File()).Trim()
        if ($status -like '*Pending') { [IO.File]::AppendAllText("$env:WINDOWS_STATE/looks.log", '.') }
        if ($status -eq 'denied') { $this.Refuse(5) }
        return $status
    }

    [object[]] get_DependentServices() { return @($this.Setting('Dependents') ?? @()).ForEach({ [StandInService]::new($_) }) }

    [void] Start() {
        if ($this.get_Status() -ne 'Stopped') { $this.Refuse(1056) }
        if (([StandInRegistry]::Read()[$this.Key()] ?? @{})['Start'] -eq 4) { $this.Refuse(1058) }
        $this.Obey('start', ($this.Setting('StartsAs') ?? 'Running'))
    }

    [void] Stop() {
        if ($this.get_Status() -eq 'Stopped') { $this.Refuse(1062) }
        if ($this.get_Status() -like '*Pending') { $this.Refuse(1061) }
        if ($this.get_DependentServices().Where({ $_.get_Status() -ne 'Stopped' })) { $this.Refuse(1051) }
        $this.Obey('stop', ($this.Setting('StopsAs') ?? 'Stopped'))
    }

    [void] Continue() {
        if ($this.get_Status() -ne 'Paused') { $this.Refuse(1061) }
        $this.Obey('continue', 'Running')
    }

    [void] Dispose() {}
}

function Set-Service {
    [CmdletBinding()]
    param([Parameter(Mandatory)] [string] $Name, [Parameter(Mandatory)] [ValidateSet('Automatic', 'Manual', 'Disabled')] [string] $StartupType)
    $service = [StandInService]::new($Name)
    $service.Note($StartupType.ToLowerInvariant())
    [StandInRegistry]::Write($service.Key(), @{ Start = @{ Automatic = 2; Manual = 3; Disabled = 4 }[$StartupType] })
}

# A service's process has an id that is made of its start time.
function Get-CimInstance {
    [CmdletBinding()]
    param(
        [Parameter(Mandatory)] [ValidateSet('Win32_Service', 'Win32_Process', 'Win32_OperatingSystem', 'Win32_Processor')] [string] $ClassName,
        [string] $Filter,
        [string[]] $Property,
        [Parameter(Mandatory)] [uint32] $OperationTimeoutSec
    )
    if ([IO.File]::Exists("$env:WINDOWS_STATE/not-elevated")) { throw 'Access denied' }
    if ($ClassName -eq 'Win32_OperatingSystem') {
        return [pscustomobject]@{ TotalVisibleMemorySize = [uint64] 8388084; FreePhysicalMemory = [uint64] 524288 } | Select-Object $Property
    }
    if ($ClassName -eq 'Win32_Processor') {
        $socket = [pscustomobject]@{ Name = 'Stand-in CPU'; NumberOfCores = [uint32] 4; NumberOfLogicalProcessors = [uint32] 8 }
        return $socket, $socket | Select-Object $Property
    }
    $pattern = $ClassName -eq 'Win32_Service' ? "\AName='((?:[^'\\]|\\.)+)'\z" : '\AProcessId=([0-9]+)\z'
    if ($Filter -cnotmatch $pattern) { throw 'Invalid query' }
    $wanted = $Matches[1] -replace '\\(.)', '$1'
    foreach ($file in [IO.DirectoryInfo]::new("$env:WINDOWS_STATE/services").GetFiles()) {
        $id = [IO.File]::ReadAllText($file.FullName).Trim() -eq 'Stopped' ? 0 : 1 + $file.LastWriteTimeUtc.Ticks % 999999937
        if ($ClassName -eq 'Win32_Service' -and $file.Name -eq $wanted) {
            return [pscustomobject]@{ ProcessId = [uint32] $id; ServiceType = 'Own Process' }
        }
        if ($ClassName -eq 'Win32_Process' -and "$id" -eq $wanted) { return [pscustomobject]@{ CreationDate = $file.LastWriteTime } }
    }
    if ($ClassName -eq 'Win32_Process') {
        Get-Process -Id $wanted -ErrorAction Ignore | ForEach-Object { [pscustomobject]@{ ParentProcessId = [uint32] ($_.Parent ? $_.Parent.Id : 0) } }
    }
}

# The newest comes first, and none at all is an error.
function Get-WinEvent {
    [CmdletBinding()]
    param([Parameter(Mandatory)] [hashtable] $FilterHashtable, [Parameter(Mandatory)] [long] $MaxEvents)
    if ("$($FilterHashtable.LogName)/$($FilterHashtable.ProviderName)" -cne 'System/Service Control Manager') { throw 'no stand-in for that log' }
    $events = @(foreach ($file in [IO.Directory]::GetFiles("$env:WINDOWS_STATE/services", '*.json')) {
            $service = [StandInService]::new([IO.Path]::GetFileNameWithoutExtension($file))
            foreach ($message in $service.Setting('Events')) {
                [pscustomobject]@{ Message = $message; Properties = @([pscustomobject]@{ Value = $service.get_DisplayName() }) }
            }
        })
    if (-not $events) { throw 'No events were found that match the specified selection criteria.' }
    [Array]::Reverse($events)
    $events
}
