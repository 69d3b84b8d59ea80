# What the built-in tasks use of Windows and Linux lacks. ../README.md describes the state folder.
#
# Each stand-in takes only the calls that it knows, and throws at any other.

Set-StrictMode -Version 3
$ErrorActionPreference = 'Stop'

if (-not $env:WINDOWS_STATE) { throw 'WINDOWS_STATE is not set; see tests/windows/standins/README.md' }
$env:SystemDrive = 'C:'
$env:SystemRoot = 'C:\Windows'
$env:TEMP = 'C:\Temp'
$null = New-PSDrive -Name C -PSProvider FileSystem -Root "$env:WINDOWS_STATE/C" -Scope Global

. "$PSScriptRoot/registry.ps1"
. "$PSScriptRoot/system.ps1"
. "$PSScriptRoot/services.ps1"
. "$PSScriptRoot/wmi.ps1"

# An accelerator is tried before `System.` is put in front of a type's name.
$accelerators = [psobject].Assembly.GetType('System.Management.Automation.TypeAccelerators')
$accelerators::Add('Threading.Mutex', [StandInMutex])
$accelerators::Add('IO.DriveInfo', [StandInDrive])
$accelerators::Add('ServiceProcess.ServiceController', [StandInService])
$accelerators::Add('Security.Principal.WindowsIdentity', [StandInIdentity])
$accelerators::Add('Security.Principal.WindowsPrincipal', [StandInPrincipal])

function Get-Cmdlet([string] $Name) { $ExecutionContext.InvokeCommand.GetCmdlet($Name) }

function Get-Item {
    if ("$args" -ceq '-LiteralPath HKLM:\') { return [StandInKey]::new('', $false) }
    & (Get-Cmdlet Get-Item) @args
}

function New-Object {
    if ("$args" -cne '-ComObject WindowsInstaller.Installer') { return & (Get-Cmdlet New-Object) @args }
    . "$PSScriptRoot/database.ps1"
    New-Installer
}

function Start-Process {
    if ("$args" -notmatch 'msiexec') { return & (Get-Cmdlet Start-Process) @args }
    & "$PSScriptRoot/msiexec.ps1" @args
}

Export-ModuleMember -Function Get-Item, New-Object, Start-Process, Get-Acl, Set-Acl, Get-CimClass, New-CimInstance, Invoke-CimMethod,
Get-CimInstance, Set-Service, Get-WinEvent
