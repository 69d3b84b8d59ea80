# Runs the `validate` command. The candidate's name reaches it in a variable, never as code.

# Gives the command, with each %s turned into one word whatever quotes it stands in.
function Format-Validator([string] $Command) {
    $word = '${env:VOLLEY_CANDIDATE}'
    $code = ($Command -creplace '(?<!%)%s', ('$' + $word)).Replace('%%s', '%s')
    if (-not $code.Contains($word)) { Stop-Invalid 'validate' 'must contain %s, which stands for the file to check' }

    $tree = [Management.Automation.Language.Parser]::ParseInput($code, [ref] $null, [ref] $null)
    $literals = $tree.FindAll({ $args[0] -is [Management.Automation.Language.StringConstantExpressionAst] }, $true)
    foreach ($literal in @($literals | Where-Object { $_.Value.Contains($word) } | Sort-Object { - $_.Extent.StartOffset })) {
        $expanding = ($literal.Value -creplace '[`$"\u201c-\u201e]', '`$0').Replace('`' + $word, $word)
        $code = $code.Substring(0, $literal.Extent.StartOffset) + '"' + $expanding + '"' + $code.Substring($literal.Extent.EndOffset)
    }
    $code
}

function Assert-Valid([hashtable] $Want, [hashtable] $Found, [string] $Candidate) {
    $exitCode, $printed = Invoke-Validator $Want.Validator $Candidate
    if ($exitCode -eq 0) { return }
    $message = "The validate command ended with $exitCode, so $($Want.Path) was left as it was."
    $hint = 'correct the content; what the command printed is withheld, as the content has a secret or show_diff is false'
    $details = [ordered]@{ exit_code = $exitCode; output = $null }
    if ($Want.ShowDiff -ne $false) {
        $hint = 'correct the content, or the validate command'
        $printed = $printed.Replace([IO.Path]::GetDirectoryName($Candidate), [IO.Path]::GetDirectoryName($Found.Native))
        $printed = $printed.TrimEnd()
        if ($printed) {
            $details.output = $printed.Substring([Math]::Max(0, $printed.Length - 4KB))
            $message += "`n" + $details.output
        }
    }
    if ($exitCode -eq 127) { $hint = 'check that the validate command is installed, and on the PATH' }
    Stop-Refused 'validation-failed' $message $hint $details
}

# In a process of its own, it can neither end the task nor print into its result.
function Invoke-Validator([string] $Code, [string] $Candidate) {
    . Import-Library 'volley/program.ps1'
    $arguments = Format-ScriptArguments (Get-LibraryPath 'file/validator.ps1')
    $run = Invoke-Program (Get-PowerShellPath) $arguments 0 ([Text.Encoding]::UTF8) @{ VOLLEY_VALIDATOR = $Code; VOLLEY_CANDIDATE = $Candidate }
    $run.Code, ($run.Output + $run.Errors)
}
