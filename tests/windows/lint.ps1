# lint.ps1 [-SelfTest] FILE...: refuses whatever is not known to work in Windows PowerShell 5.1.
# See docs/internals/powershell-lint.md.
#
# The files are read together, since one may use the functions and variables of another.

using namespace System.Collections.Generic
using namespace System.Management.Automation.Language

[CmdletBinding(PositionalBinding = $false)]
param([switch] $SelfTest, [Parameter(ValueFromRemainingArguments)] [string[]] $Files)

$ErrorActionPreference = 'Stop'

# To set one of these is to use it. This comes first, so that it holds none of the lint's own.
$BuiltInVariables = (Get-Variable -Scope Global).Name.Where({ $_ -notin 'SelfTest', 'Files' })

$Allowed = Import-PowerShellDataFile "$PSScriptRoot/lint/allowed.psd1"
. "$PSScriptRoot/lint/syntax.ps1"
. "$PSScriptRoot/lint/commands.ps1"
. "$PSScriptRoot/lint/dotnet.ps1"

# $Text has one character for each byte of the file.
function Read-Script([string] $Name, [string] $Text) {
    $tokens, $errors = $null, $null
    $tree = [Parser]::ParseInput($Text, [ref] $tokens, [ref] $errors)
    $script = @{ Name = $Name; Text = $Text; Tree = $tree; Tokens = $tokens; Errors = $errors }
    $script.Definitions = Get-Definition $script
    $script
}

$IsInstanceOfType = [type].GetMethod('IsInstanceOfType')

function Get-Node([hashtable] $Script, [type] $Type) {
    # A script block as the test would take most of the lint's time.
    $Script.Tree.FindAll($IsInstanceOfType.CreateDelegate([Func[Ast, bool]], $Type), $true)
}

# $Place is a node, a token or an error of the parser.
function New-Finding($Place, [string] $Message) {
    @{ Line = $Place.Extent.StartLineNumber; Message = $Message }
}

# Gives the names of the Functions and Variables that these scripts may use without more ado.
function Get-DefinedName([hashtable[]] $Scripts) {
    $functions = [HashSet[string]]::new([StringComparer]::OrdinalIgnoreCase)
    $variables = [HashSet[string]]::new([StringComparer]::OrdinalIgnoreCase)
    foreach ($script in $Scripts) {
        foreach ($function in Get-Node $script ([FunctionDefinitionAst])) { $null = $functions.Add($function.Name -replace $Scope) }
        $variables.UnionWith([string[]] @($script.Definitions.get_Keys()))
    }
    $variables.ExceptWith([string[]] $BuiltInVariables)
    $variables.UnionWith([string[]] ($Allowed.Variables + $Allowed.GivenVariables))
    @{ Functions = $functions; Variables = $variables }
}

# Gives Script, Line and Message for each finding.
function Get-Finding([hashtable[]] $Scripts) {
    $defined = Get-DefinedName $Scripts
    foreach ($script in $Scripts) {
        $lines = $script.Text -split '\r?\n'
        $whenRun = @(
            Find-OtherMeaning $script
            Find-UnknownVariable $script $defined
            Find-UnknownCommand $script $defined
            Find-UnknownType $script
            Find-UnknownMember $script
        ).Where({ $lines[$_.Line - 1] -cnotmatch '# not (on Windows|in 5\.1)\s*\z' })
        # No line is exempt from the syntax rules, since 5.1 reads a whole file before it runs any of it.
        foreach ($finding in @(Find-NewerSyntax $script) + $whenRun) { $finding + @{ Script = $script.Name } }
    }
}

if (-not $SelfTest -and -not $Files) {
    [Console]::Error.WriteLine('usage: lint.ps1 [-SelfTest] FILE...')
    exit 2
}
$complaints = @(
    if ($SelfTest) {
        . "$PSScriptRoot/lint/self-test.ps1"
        Test-Self
    }
    $scripts = foreach ($file in $Files) {
        Read-Script $file ([Text.Encoding]::Latin1.GetString([IO.File]::ReadAllBytes((Convert-Path -LiteralPath $file))))
    }
    foreach ($finding in Get-Finding $scripts) { "$($finding.Script):$($finding.Line): $($finding.Message)" }
)
$complaints | Select-Object -Unique
if ($complaints) { 'docs/internals/powershell-lint.md says what to do about each finding.' }
exit [int] ($complaints.Count -gt 0)
