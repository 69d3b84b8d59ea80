# What every built-in task loads first on Windows: known settings, and the one JSON object it prints.
#
# A task's work runs inside Invoke-Task. It ends by returning a sentence or through Stop-Task, which
# throws, so a `catch` elsewhere may only surround calls that cannot reach Stop-Task.

Set-StrictMode -Version 1
$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'
# Finding them by their commands can mean analysing every module on the machine first.
Import-Module Microsoft.PowerShell.Management, Microsoft.PowerShell.Utility

# The folder that holds the modules: the task's own, or a worker's copy of it.
$ModulesFolder = [IO.Path]::GetFullPath((Join-Path $PSScriptRoot '../../..'))

# Gives the path of MODULE/FILE. Volley sends a built-in task the libraries that it names, in this
# form or by their whole path, so a name is never computed.
function Get-LibraryPath([string] $Library) { Join-Path $ModulesFolder $Library.Replace('/', '/tasks/lib/') }

# It must be called with a dot, so that what the libraries define stays in the caller's scope.
function Import-Library([string[]] $Libraries) {
    foreach ($library in $Libraries) { . (Get-LibraryPath $library) }
}

. Import-Library 'volley/json.ps1'

$Task = @{
    DryRun     = $false
    Changed    = $false
    Fields     = [ordered]@{}
    Warnings   = @()
    Error      = $null
    OwnClaim   = $null
    # The check `lock` uses these for what it has found free, and for what to do if it is not.
    LockName   = "msi's lock"
    LockAdvice = 'let it finish, or raise lock_timeout'
}

function Add-Warning([string] $Text) {
    if ($Task.Warnings -cnotcontains $Text) { $Task.Warnings += $Text }
}

function Stop-Task([string] $Kind, [string] $Message, [Collections.IDictionary] $Details = @{}) {
    $Task.Error = [ordered]@{ kind = "volley/$Kind"; msg = $Message; details = $Details }
    throw $Message
}

# PowerShell wraps what .NET throws in text about the call, which says nothing to an operator.
function Get-Reason([Management.Automation.ErrorRecord] $Record) {
    $Record.Exception.GetBaseException().Message.Trim().TrimEnd('.')
}

# Every task declares the parameter $_noop.
function Invoke-Task([string[]] $TaskLibraries, [scriptblock] $Work) {
    $Task.DryRun = $_noop
    try {
        . Import-Library $TaskLibraries
        $sentence = & $Work
        $Task.Fields['_output'] = [string] $sentence
    } catch {
        if (-not $Task.Error) {
            $place = $_.InvocationInfo
            $file = [IO.Path]::GetFileName($place.ScriptName)
            $Task.Error = [ordered]@{
                kind    = 'volley/task-aborted'
                msg     = "The task was stopped before it had an answer: $(Get-Reason $_) " +
                "($file, line $($place.ScriptLineNumber)). Run it again to see where things stand."
                details = @{}
            }
        }
    }

    $result = [ordered]@{ changed = $Task.Changed }
    # Without psbase, an entry called `keys` would be taken for the list of keys.
    foreach ($key in $Task.Fields.psbase.Keys) { $result[$key] = $Task.Fields[$key] }
    if ($Task.Warnings.Count -gt 0) { $result['warnings'] = $Task.Warnings }
    if ($Task.Error) { $result['_error'] = $Task.Error }
    Format-Json $result
    if ($Task.Error) { exit 1 }
    exit 0
}
