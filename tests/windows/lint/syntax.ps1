# The syntax that Windows PowerShell 5.1 cannot read, or reads in another way.

using namespace System.Management.Automation.Language

# Each rule tests either every Node of one type or every token of some Kinds, as $_.
$SyntaxRules = @(
    @{ Name = 'the ternary operator'; Node = [TernaryExpressionAst]; Test = { $true } }
    @{ Name = '&& or ||'; Node = [PipelineChainAst]; Test = { $true } }
    @{ Name = 'a background &'; Node = [PipelineAst]; Test = { $_.Background } }
    @{ Name = 'a clean block'; Node = [ScriptBlockAst]; Test = { $_.CleanBlock } }
    @{ Name = 'type arguments of a method'; Node = [InvokeMemberExpressionAst]; Test = { $_.GenericTypeArguments } }
    @{ Name = 'a null operator'; Kinds = 'QuestionQuestion', 'QuestionQuestionEquals', 'QuestionDot', 'QuestionLBracket'; Test = { $true } }
    @{
        Name = 'a pipe that starts a line'; Kinds = 'Pipe'
        Test = { $_.Extent.StartScriptPosition.Line.Substring(0, $_.Extent.StartColumnNumber - 1) -notmatch '\S' }
    }
    @{
        Name = 'the escape `e or `u'; Kinds = 'StringExpandable', 'HereStringExpandable', 'Generic'
        Test = { $_.Text.Replace('``', '') -cmatch '`(e|u\{)' }
    }
    @{ Name = 'a newer kind of number'; Kinds = 'Number'; Test = { $_.Text -match '\A-?0b|[uysn]l?([kmgtp]b)?\z' } }
)

# 5.1 reads these, and does something else with them.
$MeaningRules = @(
    @{
        Name = '-replace with a script block'; Node = [BinaryExpressionAst]
        Test = { $_.Operator -in 'Ireplace', 'Creplace' -and $_.Right -is [ArrayLiteralAst] -and $_.Right.Elements[1] -is [ScriptBlockExpressionAst] }
    }
    @{
        Name = 'Split with a longer string, which 5.1 takes for a set of characters'; Node = [InvokeMemberExpressionAst]
        Test = { $_.Member.Extent.Text -eq 'Split' -and -not $_.Static -and $_.Arguments -and "$($_.Arguments[0].Value)".Length -gt 1 }
    }
    @{
        Name = 'Join-Path with three parts'; Node = [CommandAst]
        Test = {
            $_.GetCommandName() -like '*Join-Path' -and
            [StaticParameterBinder]::BindCommand($_, $true).BoundParameters.ContainsKey('AdditionalChildPath')
        }
    }
)

$KindOfToken = [Delegate]::CreateDelegate([Func[Token, TokenKind]], [Token].GetMethod('get_Kind'))

# Gives the tokens that are inside strings, at any depth.
function Get-NestedToken([Token[]] $Tokens) {
    foreach ($token in [Linq.Enumerable]::OfType[StringExpandableToken]($Tokens)) {
        if (-not $token.NestedTokens) { continue }
        $token.NestedTokens
        Get-NestedToken $token.NestedTokens
    }
}

function Find-NewerSyntax([hashtable] $Script) {
    foreach ($match in [regex]::Matches($Script.Text, '(?m)^.*[^\x00-\x7f]')) {
        @{ Line = $Script.Text.Substring(0, $match.Index).Split("`n").Count; Message = 'a byte that is not ASCII' }
    }
    foreach ($problem in $Script.Errors) { New-Finding $problem 'a syntax error' }

    $tokens = [Linq.Enumerable]::ToLookup([Token[]] ($Script.Tokens + @(Get-NestedToken $Script.Tokens)), $KindOfToken)
    foreach ($rule in $SyntaxRules) {
        $candidates = if ($rule.Node) { Get-Node $Script $rule.Node } else { foreach ($kind in $rule.Kinds) { $tokens[[TokenKind] $kind] } }
        foreach ($found in @($candidates).Where($rule.Test)) { New-Finding $found $rule.Name }
    }
}

function Find-OtherMeaning([hashtable] $Script) {
    foreach ($rule in $MeaningRules) {
        foreach ($found in @(Get-Node $Script $rule.Node).Where($rule.Test)) { New-Finding $found $rule.Name }
    }
}
