# Holds commands, their parameters and variables to allowed.psd1, unless the scripts define them.

using namespace System.Management.Automation
using namespace System.Management.Automation.Language

$Scope = '\A(global|script|local|private):'

# Gives a command's name without its module, and an alias as the command that it stands for.
function Get-CommandName([CommandAst] $Command) {
    $name = $Command.GetCommandName() -replace '.*\\'
    $name ? ($ExecutionContext.InvokeCommand.GetCommand($name, 'Alias').Definition ?? $name) : ''
}

# Gives a table from each variable that a script sets to the expressions that tell its type. An
# expression is $null where the syntax does not tell.
function Get-Definition([hashtable] $Script) {
    $table = @{}
    foreach ($parameter in Get-Node $Script ([ParameterAst])) {
        $table[$parameter.Name.VariablePath.UserPath] += , $parameter
    }
    foreach ($loop in Get-Node $Script ([ForEachStatementAst])) { $table[$loop.Variable.VariablePath.UserPath] += , $null }
    foreach ($assignment in Get-Node $Script ([AssignmentStatementAst])) {
        $isSingle = $assignment.Left -isnot [ArrayLiteralAst] -and $assignment.Operator -eq [TokenKind]::Equals
        foreach ($target in $assignment.GetAssignmentTargets()) {
            $value = $target -is [ConvertExpressionAst] ? $target : ($isSingle ? $assignment.Right : $null)
            while ($target -is [AttributedExpressionAst]) { $target = $target.Child }
            if ($target -is [VariableExpressionAst]) { $table[$target.VariablePath.UserPath -replace $Scope] += , $value }
        }
    }
    $table
}

function Find-UnknownVariable([hashtable] $Script, [hashtable] $Defined) {
    foreach ($variable in Get-Node $Script ([VariableExpressionAst])) {
        $name = $variable.VariablePath.UserPath -replace $Scope -replace '\Avariable:'
        if ($Defined.Variables.Contains($name) -or $name.Contains(':')) { continue }
        New-Finding $variable "the variable `$$name is not known to be in 5.1"
    }
}

function Find-UnknownCommand([hashtable] $Script, [hashtable] $Defined) {
    foreach ($command in Get-Node $Script ([CommandAst])) {
        $name = $command.GetCommandName()
        $isCmdlet = $name -and -not $Defined.Functions.Contains($name) -and $name -notin $Allowed.Programs -and $name -notlike '*.exe'
        if ($isCmdlet) {
            $name = Get-CommandName $command
            if (-not $Allowed.Cmdlets.ContainsKey($name)) {
                New-Finding $command "the command $name is not known to be in 5.1"
                continue
            }
        }
        $words = $command.CommandElements
        foreach ($word in $words) {
            if ($isCmdlet -and $word.Splatted) { New-Finding $word "the parameters of $name cannot be checked in a splat" }
            if ($word -isnot [CommandParameterAst]) { continue }
            $parameter = $word.ParameterName
            # Our own functions may take the common parameters too.
            if (-not $isCmdlet -and $parameter -notin [Cmdlet]::CommonParameters) { continue }
            if ($parameter -notin $Allowed.CommonParameters -and -not ($isCmdlet -and $parameter -in $Allowed.Cmdlets[$name])) {
                New-Finding $word "the parameter $name -$parameter is not known to be in 5.1"
            }
            $value = $word.Argument ?? $words[$words.IndexOf($word) + 1]
            $choices = $Allowed.Values[$parameter]
            if ($choices -and $value -is [StringConstantExpressionAst] -and $value.Value -notin $choices) {
                New-Finding $word "the value -$parameter $($value.Value) is not known to be in 5.1"
            }
        }
    }
}
