# Holds types and members to those of .NET Framework, as index.ps1 lists them.
#
# A type and its static members are looked up directly. The type of an instance is often not in the
# syntax, so a method must then be one that some type has, and no member may be one that $CommonTypes
# have gained since. A cast, as in `([IO.TextWriter] $log).Write($text)`, settles a doubt.
# Overloads with the same number of arguments are not told apart.

using namespace System.Collections.Generic
using namespace System.Management.Automation.Language
using namespace System.Reflection

$index = "$PSScriptRoot/../../../target/tools/windows/framework/index"
if (-not [IO.File]::Exists($index)) { throw 'the index of .NET Framework is missing; run tests/windows/setup' }
$Api = [HashSet[string]]::new([IO.File]::ReadAllLines($index), [StringComparer]::OrdinalIgnoreCase)
$Api.UnionWith([string[]] $Allowed.Api)

# The types of the objects that scripts pass around.
$CommonTypes = [string], [array], [datetime], [timespan], [uri], [Exception], [hashtable], [List`1], [Stack`1], [regex],
[Text.RegularExpressions.Match], [Text.StringBuilder], [Text.Encoding], [Diagnostics.Process], [Diagnostics.ProcessStartInfo],
[IO.FileInfo], [IO.DirectoryInfo], [IO.FileStream], [IO.StreamReader], [Threading.Tasks.Task], [Threading.Mutex],
[Net.Sockets.TcpClient], [Net.HttpWebRequest], [Security.Cryptography.HashAlgorithm], [ServiceProcess.ServiceController]

# Variables that are set from one another are followed only this far.
$MostSteps = 8

# Gives a table from each member that only newer versions of $CommonTypes have to one type that has it.
function Get-NewerMember {
    $newer = @{}
    $old = foreach ($type in $CommonTypes) {
        $name = "$($type.Namespace).$($type.Name)"
        foreach ($info in $type.GetMethods([BindingFlags] 'Public, Instance') + $type.GetProperties([BindingFlags] 'Public, Instance')) {
            $member = $info -is [MethodInfo] ? "->$($info.Name)/$($info.GetParameters().Count)" : "->$($info.Name)"
            if ($Api.Contains("$name$member")) { $member } else { $newer[$member] ??= $name }
        }
    }
    foreach ($member in $old) { $newer.Remove($member) }
    foreach ($key in $Allowed.TableKeys) { $newer.Remove("->$key") }
    $newer
}

$NewerMembers = Get-NewerMember

# Gives the name that a type has in the index, or nothing if 5.1 lacks it or one of its type arguments.
function Resolve-TypeName([ITypeName] $TypeName) {
    if ($TypeName -is [ArrayTypeName]) { return (Resolve-TypeName $TypeName.ElementType) ? 'System.Array' : $null }
    $name = $TypeName.Name
    if ($TypeName -is [GenericTypeName]) {
        foreach ($argument in $TypeName.GenericArguments) { if (-not (Resolve-TypeName $argument)) { return } }
        $name = "$($TypeName.TypeName.Name -replace '`\d+\z')``$($TypeName.GenericArguments.Count)"
    }
    foreach ($candidate in $Allowed.Accelerators[$name], $name, "System.$name") {
        if ($candidate -and $Api.Contains($candidate)) { return $candidate }
    }
}

# Reads the name of a type that a script gives as a string.
function ConvertTo-TypeName([string] $Text) {
    [Parser]::ParseInput("[$Text]", [ref] $null, [ref] $null).EndBlock.Statements[0].PipelineElements[0].Expression.TypeName
}

# Gives the type of an expression's value in this PowerShell, or nothing if the syntax does not tell.
function Get-ValueType([Ast] $Node, [hashtable] $Definitions, [int] $Steps = 0) {
    while ($Node -is [ParenExpressionAst] -or $Node -is [CommandExpressionAst] -or $Node -is [PipelineAst]) {
        $Node = $Node -is [PipelineAst] ? $Node.GetPureExpression() : ($Node.Pipeline ?? $Node.Expression)
    }
    if (-not $Node -or $Steps -gt $MostSteps) { return }
    $types = if ($Node -is [VariableExpressionAst]) {
        foreach ($definition in $Definitions[$Node.VariablePath.UserPath]) { (Get-ValueType $definition $Definitions ($Steps + 1)) ?? [object] }
    } elseif ($Node -is [MemberExpressionAst]) {
        $owner = $Node.Static ? $Node.Expression.TypeName?.GetReflectionType() : (Get-ValueType $Node.Expression $Definitions ($Steps + 1))
        $name = "$($Node.Member.Value)"
        if ($Node.Static -and $name -eq 'new') { return $owner }
        if (-not $owner) { return }
        foreach ($member in $owner.GetMember($name, [BindingFlags] 'Public, Instance, Static, FlattenHierarchy, IgnoreCase')) {
            $member.ReturnType ?? $member.PropertyType ?? $member.FieldType
        }
    } else {
        $Node.StaticType
    }
    $distinct = @([HashSet[type]]::new([type[]] @($types)))
    if ($distinct.Count -eq 1 -and $distinct[0] -ne [object]) { $distinct[0] }
}

function Find-UnknownStaticMember([Ast] $Node, [ITypeName] $TypeName, [string] $Member) {
    $type = Resolve-TypeName $TypeName
    # An unknown type has its own finding, and the index does not have the constructors of arrays.
    if (-not $type -or $Api.Contains("$type$Member") -or ($TypeName.IsArray -and $Member -like '::new/*')) { return }
    New-Finding $Node "the member [$($TypeName.FullName)]$Member is not known to be in 5.1"
}

function Find-UnknownInstanceMember([MemberExpressionAst] $Node, [string] $Member, [hashtable] $Definitions) {
    $type = Get-ValueType $Node.Expression $Definitions
    if ($type -and $type.Namespace -notlike 'System.Management.Automation*') {
        $name = $type.IsArray ? 'System.Array' : "$($type.Namespace).$($type.Name)"
        if ($Api.Contains("$name$Member")) { return }
        # A member that the type does not have here either is a key of a table, or belongs to a subclass.
        $isNewer = $Api.Contains($name) -and $type.GetMember($Node.Member.Value, [BindingFlags] 'Public, Instance, IgnoreCase')
        if ($isNewer) { return New-Finding $Node "the member [$name]$Member is not known to be in 5.1" }
        if ($type -eq [hashtable] -and $Node -isnot [InvokeMemberExpressionAst]) { return }
    }
    if ($NewerMembers[$Member]) {
        New-Finding $Node "the member [$($NewerMembers[$Member])]$Member is not known to be in 5.1; if this is another type, cast to it"
    } elseif ($Node -is [InvokeMemberExpressionAst] -and -not $Api.Contains($Member)) {
        New-Finding $Node "the member $Member is not known to be in 5.1"
    }
}

function Find-UnknownMember([hashtable] $Script) {
    foreach ($node in Get-Node $Script ([MemberExpressionAst])) {
        if ($node.Member -isnot [StringConstantExpressionAst]) { continue }
        $member = ($node.Static ? '::' : '->') + $node.Member.Value
        if ($node -is [InvokeMemberExpressionAst]) { $member += "/$($node.Arguments.Count)" }
        if (-not $node.Static) {
            Find-UnknownInstanceMember $node $member $Script.Definitions
        } elseif ($node.Expression -is [TypeExpressionAst]) {
            Find-UnknownStaticMember $node $node.Expression.TypeName $member
        } elseif (-not $Api.Contains($member)) {
            New-Finding $node "the member $member is not known to be in 5.1"
        }
    }
}

# Gives Node and Text wherever a script has a type or a member of an enum in a string, and Member if it uses one.
function Get-TypeInString([hashtable] $Script) {
    foreach ($command in Get-Node $Script ([CommandAst])) {
        if ($command.GetCommandName() -notlike '*New-Object') { continue }
        $bound = [StaticParameterBinder]::BindCommand($command, $true).BoundParameters
        if ($bound['TypeName'].Value -isnot [StringConstantExpressionAst]) { continue }
        $arguments = $bound['ArgumentList'].Value
        if ($arguments -is [ParenExpressionAst]) { $arguments = $arguments.Pipeline.GetPureExpression() ?? $arguments }
        # Anything but a list or a constant may hold any number of arguments.
        $count = if (-not $arguments) { 0 } elseif ($arguments -is [ArrayLiteralAst]) { $arguments.Elements.Count } elseif ($arguments -is [ConstantExpressionAst]) { 1 }
        @{ Node = $command; Text = $bound['TypeName'].Value.Value; Member = $null -eq $count ? $null : "::new/$count" }
    }
    foreach ($node in Get-Node $Script ([BinaryExpressionAst])) {
        if ($node.Right -is [StringConstantExpressionAst] -and $node.Operator -in 'As', 'Is', 'IsNot') { @{ Node = $node; Text = $node.Right.Value } }
    }
    foreach ($cast in Get-Node $Script ([ConvertExpressionAst])) {
        if ($cast.Child -isnot [StringConstantExpressionAst]) { continue }
        if ($cast.StaticType -eq [type]) { @{ Node = $cast; Text = $cast.Child.Value } }
        if (-not $cast.StaticType.IsEnum) { continue }
        foreach ($name in $cast.Child.Value.Split(',').Trim()) { @{ Node = $cast; Text = $cast.Type.TypeName.FullName; Member = "::$name" } }
    }
}

function Find-UnknownType([hashtable] $Script) {
    foreach ($node in @(Get-Node $Script ([TypeExpressionAst])) + @(Get-Node $Script ([AttributeBaseAst]))) {
        if (-not (Resolve-TypeName $node.TypeName)) { New-Finding $node "the type [$($node.TypeName.FullName)] is not known to be in 5.1" }
    }
    foreach ($use in Get-TypeInString $Script) {
        $typeName = ConvertTo-TypeName $use.Text
        if (-not $typeName -or -not (Resolve-TypeName $typeName)) {
            New-Finding $use.Node "the type [$($use.Text)] is not known to be in 5.1"
        } elseif ($use.Member) {
            Find-UnknownStaticMember $use.Node $typeName $use.Member
        }
    }
}
