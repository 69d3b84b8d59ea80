# CIM does not load under Wine. These functions answer the few calls that Volley's scripts make.

function Get-CimClass { }

function New-CimInstance { }

function Get-CimInstance($ClassName, $Filter, $OperationTimeoutSec) {
    $key = ($Filter -split '=', 2)[1].Trim("'")
    switch ($ClassName) {
        'Win32_Service' { @{ ProcessId = [int] (cim.exe service $key); ServiceType = 'Own Process' } }
        'Win32_Process' { Get-Process -Id $key -ErrorAction Ignore | ForEach-Object { @{ CreationDate = $_.StartTime } } }
        default { throw "The lab has no class $ClassName" }
    }
}

# While C:\lab\wmi-refuses exists, it answers as Windows does when Defender forbids processes from WMI.
function Invoke-CimMethod($ClassName, $MethodName, $OperationTimeoutSec, $Arguments) {
    if ("$ClassName.$MethodName" -ne 'Win32_Process.Create') { throw "The lab has no method $ClassName.$MethodName" }
    if ([IO.File]::Exists('C:\lab\wmi-refuses')) { return @{ ProcessId = $null; ReturnValue = 2 } }
    $env:CIM_COMMAND_LINE = $Arguments.CommandLine
    @{ ProcessId = [int] (cim.exe create); ReturnValue = $LASTEXITCODE }
}
