# Asks and orders the service control manager. Nothing here ends the task.

$QuerySeconds = 30

function Use-Controller([string] $Service, [scriptblock] $Use) {
    $controller = [ServiceProcess.ServiceController]::new($Service)
    try { & $Use $controller } finally { $controller.Dispose() }
}

# As Get-ServiceState. Also gives the Id, which is the same for its name and its display name, the
# StartType, and Enabled.
function Read-Service([string] $Service) {
    $found = Get-ServiceState $Service
    $found.Id, $found.StartType, $found.Enabled = $Service, $null, $null
    if ('missing', 'unknown' -contains $found.State) { return $found }
    try {
        $found.Id = Use-Controller $Service { $args[0].get_ServiceName() }
        $found.StartType = Get-StartType $found.Id
    } catch {
        $found.State, $found.Detail = 'unknown', (Get-Reason $_)
        return $found
    }
    if ($found.StartType) { $found.Enabled = 'Manual', 'Disabled' -notcontains $found.StartType }
    $found
}

# Gives the names of those that depend on it and are not stopped, in the order in which they must stop.
function Get-Dependent([string] $Service) {
    Use-Controller $Service {
        foreach ($dependent in $args[0].get_DependentServices()) {
            if ([string] $dependent.get_Status() -ne 'Stopped') { $dependent.get_ServiceName() }
            $dependent.Dispose()
        }
    }
}

# Gives Id and IsOwn, or nothing if it has no process or WMI does not tell.
function Get-ServiceProcess([string] $Service) {
    $filter = "Name='$($Service -replace "['\\]", '\$0')'"
    try { $entry = Get-CimInstance -ClassName Win32_Service -Filter $filter -OperationTimeoutSec $QuerySeconds } catch { return }
    if ($entry -and $entry.ProcessId) { @{ Id = $entry.ProcessId; IsOwn = $entry.ServiceType -eq 'Own Process' } }
}

# Gives the time in UTC, or nothing if the process has ended or WMI does not tell.
function Get-ProcessStart([hashtable] $Process) {
    if (-not $Process) { return }
    try { $entry = Get-CimInstance -ClassName Win32_Process -Filter "ProcessId=$($Process.Id)" -OperationTimeoutSec $QuerySeconds } catch { return }
    if ($entry -and $entry.CreationDate) { $entry.CreationDate.ToUniversalTime() }
}

# Gives the reason if it was refused. It does not wait for the service to obey. Being refused for
# the state that it has just got into is no failure: the caller looks again.
function Send-Order([string] $Service, [string] $Order) {
    $alreadyRunning, $cannotAcceptNow, $notStarted = 1056, 1061, 1062
    try {
        switch ($Order) {
            'start' { Use-Controller $Service { $args[0].Start() } }
            'stop' { Use-Controller $Service { $args[0].Stop() } }
            'continue' { Use-Controller $Service { $args[0].Continue() } }
            'enable' { Set-Service -Name $Service -StartupType Automatic }
            'disable' { Set-Service -Name $Service -StartupType Manual }
        }
    } catch {
        $cause = $_.Exception.GetBaseException()
        $isOvertaken = $cause -is [ComponentModel.Win32Exception] -and ($alreadyRunning, $cannotAcceptNow, $notStarted) -contains $cause.NativeErrorCode
        if (-not $isOvertaken) { Get-Reason $_ }
    }
}

# Gives the manager's last ten messages about it, the oldest first.
function Get-ServiceLog([string] $Service) {
    try {
        $names = $Service, (Use-Controller $Service { $args[0].get_DisplayName() })
        $events = Get-WinEvent -FilterHashtable @{ LogName = 'System'; ProviderName = 'Service Control Manager' } -MaxEvents 200
    } catch {
        return
    }
    $own = @($events | Where-Object { $_.Properties | Where-Object { $names -contains [string] $_.Value } } | Select-Object -First 10)
    [Array]::Reverse($own)
    foreach ($entry in $own) {
        $line = ([string] $entry.Message -replace '\s+', ' ').Trim()
        if ($line) { $line.Substring(0, [Math]::Min($line.Length, 300)) }
    }
}
