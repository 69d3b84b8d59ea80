# lint.ps1 FILE...: refuses what PowerShell 7 runs and Windows PowerShell 5.1 does not.
# lint.ps1 -SelfTest: proves that each rule fires on its examples, and that none fires on $Allowed.
#
# The syntax rules hold for every line, since 5.1 reads a whole file before it runs any. A line that
# ends in `# not on Windows` is exempt from the deny list, which has the known traps and not all.

using namespace System.Management.Automation.Language

[CmdletBinding(PositionalBinding = $false)]
param([switch] $SelfTest, [Parameter(ValueFromRemainingArguments)] [string[]] $Files)

$ErrorActionPreference = 'Stop'

$Variables = 'IsWindows', 'IsLinux', 'IsMacOS', 'IsCoreCLR', 'PSStyle', 'EnabledExperimentalFeatures',
'PSNativeCommandArgumentPassing', 'PSNativeCommandUseErrorActionPreference'
$Commands = 'ConvertFrom-CliXml', 'ConvertFrom-Markdown', 'ConvertTo-CliXml', 'Get-Error', 'Get-SecureRandom', 'Get-Uptime',
'Join-String', 'Remove-Alias', 'Remove-Service', 'Start-ThreadJob', 'Test-Json'
$web = 'Authentication', 'Form', 'MaximumRetryCount', 'NoProxy', 'Resume', 'SkipCertificateCheck', 'SkipHttpErrorCheck', 'SslProtocol'
$Parameters = @{
    'Add-Content'        = 'AsByteStream'
    'ConvertFrom-Json'   = 'AsHashtable', 'DateKind', 'Depth', 'NoEnumerate'
    'ConvertTo-Json'     = 'AsArray', 'EnumsAsStrings', 'EscapeHandling'
    'ForEach-Object'     = 'Parallel', 'ThrottleLimit'
    'Get-ChildItem'      = 'FollowSymlink'
    'Get-Content'        = 'AsByteStream'
    'Get-Date'           = 'AsUTC', 'UnixTimeSeconds'
    'Invoke-RestMethod'  = $web
    'Invoke-WebRequest'  = $web
    'Join-Path'          = 'AdditionalChildPath'
    'Out-String'         = 'NoNewline'
    'Select-Object'      = 'CaseInsensitive', 'SkipIndex'
    'Select-String'      = 'NoEmphasis', 'Raw'
    'Set-Content'        = 'AsByteStream'
    'Set-Service'        = 'Credential', 'Force', 'SecurityDescriptorSddl'
    'Sort-Object'        = 'Bottom', 'Stable', 'Top'
    'Split-Path'         = 'Extension', 'LeafBase'
    'Start-Process'      = 'Environment'
    'Start-Sleep'        = 'Duration'
    'Test-Connection'    = 'TargetName', 'TcpPort', 'TimeoutSeconds'
    'Where-Object'       = 'Not'
}
$Values = @{ Encoding = 'ansi', 'utf8BOM', 'utf8NoBOM'; ErrorAction = 'Break' }
$Types = '\A(System\.)?(short|ushort|uint|ulong|semver|IO\.UnixFileMode|IO\.EnumerationOptions|Text\.Json\..*)\z'
$StaticMembers = 'Clamp', 'FromHexString', 'GetRelativePath', 'GetUnixFileMode', 'HashData', 'IsLinux', 'IsWindows', 'Latin1',
'ProcessId', 'ProcessPath', 'SetUnixFileMode', 'ToHexString'
# Methods that .NET Framework has, but not with this many arguments.
$Overloads = 'Kill/1', 'Contains/2', 'Move/3'

function Get-CommandName([CommandAst] $Command) {
    $name = $Command.GetCommandName() -replace '.*\\'
    $name ? ($ExecutionContext.InvokeCommand.GetCommand($name, 'Alias').Definition ?? $name) : ''
}

# Each rule tests either every Node of one type or every Token, as $_.
$Syntax = @(
    @{ Name = 'the ternary operator'; Node = [TernaryExpressionAst]; Test = { $true }; Examples = '$a ? 1 : 2' }
    @{ Name = '&& or ||'; Node = [PipelineChainAst]; Test = { $true }; Examples = 'a && b', 'a || b' }
    @{ Name = 'a background &'; Node = [PipelineAst]; Test = { $_.Background }; Examples = 'a &' }
    @{ Name = 'a clean block'; Node = [ScriptBlockAst]; Test = { $_.CleanBlock }; Examples = 'function f { end { } clean { } }' }
    @{
        Name = 'type arguments of a method'; Node = [InvokeMemberExpressionAst]; Test = { $_.GenericTypeArguments }
        Examples = '[Array]::Empty[int]()'
    }
    @{
        Name = 'a null operator'; Token = { $_.Kind -in 'QuestionQuestion', 'QuestionQuestionEquals', 'QuestionDot', 'QuestionLBracket' }
        Examples = '$a ?? 1', '$a ??= 1', '${a}?.b', '${a}?[0]', '"$($a ?? 1)"'
    }
    @{
        Name = 'a pipe that starts a line'; Examples = "a`n  | b"
        Token = { $_.Kind -eq 'Pipe' -and $_.Extent.StartScriptPosition.Line.Substring(0, $_.Extent.StartColumnNumber - 1) -notmatch '\S' }
    }
    @{
        Name = 'the escape `e or `u'; Examples = '"`e[0m"', '"`u{263a}"'
        Token = { $_.Kind -in 'StringExpandable', 'HereStringExpandable', 'Generic' -and $_.Text.Replace('``', '') -cmatch '`(e|u\{)' }
    }
    @{
        Name = 'a newer kind of number'; Token = { $_.Kind -eq 'Number' -and $_.Text -match '\A-?0b|[uysn]l?([kmgtp]b)?\z' }
        Examples = '0b101', '1u', '1ul', '1y', '1s', '1n'
    }
)
$DenyList = @(
    @{
        Name = 'a newer variable'; Node = [VariableExpressionAst]; Test = { ($_.VariablePath.UserPath -replace '\A(global|script):') -in $Variables }
        Examples = @($Variables.ForEach({ "`$$_" })) + '"$global:iswindows"'
    }
    @{ Name = 'a newer command'; Node = [CommandAst]; Test = { (Get-CommandName $_) -in $Commands }; Examples = $Commands }
    @{
        Name = 'a newer parameter'; Node = [CommandParameterAst]
        Test = { $_.ParameterName -eq 'ProgressAction' -or $_.ParameterName -in $Parameters[(Get-CommandName $_.Parent)] }
        Examples = @($Parameters.Keys.ForEach({ "$_ -$(@($Parameters[$_])[0])" })) + '1 | % -Parallel { }' + 'a -ProgressAction Ignore'
    }
    @{
        Name = "a parameter's newer value"; Node = [CommandParameterAst]
        Test = {
            $words = $_.Parent.CommandElements
            $value = $_.Argument ?? $words[$words.IndexOf($_) + 1]
            $value -is [StringConstantExpressionAst] -and $value.Value -in $Values[$_.ParameterName]
        }
        Examples = 'Set-Content a -Encoding utf8NoBOM', 'a -ErrorAction:Break'
    }
    @{
        Name = 'Join-Path with three parts'; Node = [CommandAst]
        Test = {
            (Get-CommandName $_) -eq 'Join-Path' -and
            [StaticParameterBinder]::BindCommand($_, $true).BoundParameters.ContainsKey('AdditionalChildPath')
        }
        Examples = 'Join-Path a b c', 'Join-Path -Resolve -Path $a b c'
    }
    @{
        Name = '-replace with a script block'; Node = [BinaryExpressionAst]; Examples = '$a -replace "b", { 1 }'
        Test = { $_.Operator -in 'Ireplace', 'Creplace' -and $_.Right -is [ArrayLiteralAst] -and $_.Right.Elements[1] -is [ScriptBlockExpressionAst] }
    }
    @{
        Name = 'a newer type'; Node = [Ast]; Examples = '[uint] 1', '[IO.UnixFileMode]::None', 'param([ulong[]] $a)'
        Test = { ($_ -is [TypeExpressionAst] -or $_ -is [TypeConstraintAst]) -and $_.TypeName.FullName.TrimEnd('[', ']') -match $Types }
    }
    @{
        Name = 'a newer member of .NET'; Node = [MemberExpressionAst]
        Test = {
            $member = $_.Member.Extent.Text
            ($_.Static -and $member -in $StaticMembers) -or "$member/$($_.Arguments.Count)" -in $Overloads -or
            $_.Extent.Text -match '\A\[(System\.)?IO\.Path\]::Join\(|\.ArgumentList\.Add\('
        }
        Examples = '[Convert]::ToHexString($a)', '$a.Kill($true)', '[IO.File]::Move($a, $b, $true)', '[IO.Path]::Join($a, $b)', '$a.ArgumentList.Add(1)'
    }
    @{
        Name = 'Split with a longer string, which 5.1 takes for a set of characters'; Node = [InvokeMemberExpressionAst]
        Test = { $_.Member.Extent.Text -eq 'Split' -and -not $_.Static -and $_.Arguments -and "$($_.Arguments[0].Value)".Length -gt 1 }
        Examples = '$a.Split(", ")'
    }
)
$NotAscii, $NotParsed = 'a byte that is not ASCII', 'a syntax error'

$Allowed = @(
    '$a | ? { $_ } | % { "a ?? b && $_" } # $IsWindows ? 1 : 2'
    'Join-Path (Join-Path a b) c -Resolve; Join-Path -Path a -ChildPath b'
    'Get-Content a -Raw -Encoding UTF8; ConvertTo-Json $a -Depth 4'
    '0L + 1d + 0x1b + 256KB; [uint32] 1; [string]::Join(",", $a); $a.Split("/"); $a.Kill()'
    '"``e`n"; ''`e'''
    "a |`n  b"
    'if ($IsLinux) { $a.Kill($true) } # not on Windows'
)

function Get-Token([Token[]] $Tokens) {
    foreach ($token in $Tokens) {
        $token
        if ($token -is [StringExpandableToken] -and $token.NestedTokens) { Get-Token $token.NestedTokens }
    }
}

# Gives Line and Name for each finding. $Text has one character for each byte.
function Get-Finding([string] $Text) {
    $lines = $Text -split '\r?\n'
    foreach ($index in 0..($lines.Count - 1)) {
        if ($lines[$index] -cmatch '[^\x00-\x7f]') { @{ Line = $index + 1; Name = $NotAscii } }
    }
    $tokens, $errors = $null, $null
    $nodes = [Parser]::ParseInput($Text, [ref] $tokens, [ref] $errors).FindAll({ $true }, $true)
    $tokens = @(Get-Token $tokens)
    foreach ($problem in $errors) { @{ Line = $problem.Extent.StartLineNumber; Name = $NotParsed } }

    $ofType = [Linq.Enumerable].GetMethod('OfType')
    foreach ($rule in $Syntax + $DenyList) {
        $found = $rule.Token ? $tokens.Where($rule.Token) : @($ofType.MakeGenericMethod($rule.Node).Invoke($null, @(, $nodes.psobject.BaseObject))).Where($rule.Test)
        foreach ($line in $found.Extent.StartLineNumber) {
            if ($rule -in $Syntax -or $lines[$line - 1] -cnotmatch '# not on Windows\s*\z') { @{ Line = $line; Name = $rule.Name } }
        }
    }
}

function Test-Self {
    $unexempt = $Syntax + @{ Name = $NotAscii; Examples = "'caf$([char] 0xe9)'" } + @{ Name = $NotParsed; Examples = 'if (' }
    foreach ($rule in $unexempt + $DenyList) {
        if (-not $rule.Examples) { "no example of $($rule.Name)" }
        foreach ($example in $rule.Examples) {
            if ($rule.Name -notin @(Get-Finding $example).Name) { "$($rule.Name) is not found in: $example" }
            $exempt = $rule.Name -notin @(Get-Finding "$example # not on Windows").Name
            if ($exempt -ne ($rule -in $DenyList)) { "the exemption is wrong for: $example" }
        }
    }
    foreach ($example in $Allowed) {
        foreach ($finding in Get-Finding $example) { "$($finding.Name) is wrongly found in: $example" }
    }
}

if (-not $SelfTest -and -not $Files) {
    [Console]::Error.WriteLine('usage: lint.ps1 [-SelfTest] FILE...')
    exit 2
}
$complaints = @(
    if ($SelfTest) { Test-Self }
    foreach ($file in $Files) {
        $text = [Text.Encoding]::Latin1.GetString([IO.File]::ReadAllBytes((Convert-Path -LiteralPath $file)))
        foreach ($finding in Get-Finding $text) { "${file}:$($finding.Line): $($finding.Name)" }
    }
)
$complaints
exit [int] ($complaints.Count -gt 0)
