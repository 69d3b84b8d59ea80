# index.ps1 FOLDER OUTPUT: lists what is public in a folder of .NET Framework's reference assemblies.
# tests/windows/setup runs it once, since reading the assemblies takes longer than the lint does.
#
# Each line is one of these. A type's lines include what it inherits, and a method has a line for each
# number of arguments that it takes.
#
#   System.IO.File                      a type
#   System.IO.File::Move/2              a static method; a constructor is named `new`
#   System.IO.FileMode::Open            a static property, a field, or a member of an enum
#   System.String->Contains/1           a method of an instance
#   System.String->Length               a property or field of an instance
#   ::Move/2, ->Contains/1              a member that at least one type has

using namespace System.Collections.Generic
using namespace System.Reflection
using namespace System.Reflection.Metadata
using namespace System.Reflection.PortableExecutable

param([Parameter(Mandatory)] [string] $Folder, [Parameter(Mandatory)] [string] $Output)

$ErrorActionPreference = 'Stop'

# A method that takes any number of arguments is listed with up to this many.
$MostArguments = 12

# $Handle is that of a type's definition, of a reference to it, or of a generic type with its arguments.
function Get-TypeName([MetadataReader] $Reader, [EntityHandle] $Handle) {
    if ($Handle.Kind -eq 'TypeSpecification') {
        $signature = $Reader.GetBlobReader($Reader.GetTypeSpecification([TypeSpecificationHandle] $Handle).Signature)
        # Two bytes say that the type is generic, and that it is a class.
        $signature.Offset = 2
        return Get-TypeName $Reader $signature.ReadTypeHandle()
    }
    if ($Handle.Kind -eq 'TypeReference') {
        $type = $Reader.GetTypeReference([TypeReferenceHandle] $Handle)
    } else {
        $type = $Reader.GetTypeDefinition([TypeDefinitionHandle] $Handle)
        if ($type.IsNested) { return "$(Get-TypeName $Reader $type.GetDeclaringType())+$($Reader.GetString($type.Name))" }
    }
    "$($Reader.GetString($type.Namespace)).$($Reader.GetString($type.Name))"
}

function Test-ParamArray([MetadataReader] $Reader, [Metadata.Parameter] $Parameter) {
    foreach ($handle in $Parameter.GetCustomAttributes()) {
        $constructor = $Reader.GetCustomAttribute($handle).Constructor
        $type = if ($constructor.Kind -eq 'MemberReference') {
            $Reader.GetMemberReference([MemberReferenceHandle] $constructor).Parent
        } else {
            $Reader.GetMethodDefinition([MethodDefinitionHandle] $constructor).GetDeclaringType()
        }
        if ((Get-TypeName $Reader $type) -eq 'System.ParamArrayAttribute') { return $true }
    }
    $false
}

# Gives a type's own members, without its name.
function Get-OwnMember([MetadataReader] $Reader, [TypeDefinition] $Type) {
    foreach ($handle in $Type.GetFields()) {
        $field = $Reader.GetFieldDefinition($handle)
        if (($field.Attributes -band [FieldAttributes]::FieldAccessMask) -ne [FieldAttributes]::Public) { continue }
        (($field.Attributes -band [FieldAttributes]::Static) ? '::' : '->') + $Reader.GetString($field.Name)
    }
    foreach ($handle in $Type.GetMethods()) {
        $method = $Reader.GetMethodDefinition($handle)
        if (($method.Attributes -band [MethodAttributes]::MemberAccessMask) -ne [MethodAttributes]::Public) { continue }
        $name = $Reader.GetString($method.Name)
        $operator = ($method.Attributes -band [MethodAttributes]::Static) ? '::' : '->'
        if ($name -eq '.ctor') { $operator, $name = '::', 'new' }
        if ($name -cmatch '\A[gs]et_(.+)') { $operator + $Matches[1] }

        $fewest, $most, $last = 0, 0, $null
        foreach ($parameterHandle in $method.GetParameters()) {
            $parameter = $Reader.GetParameter($parameterHandle)
            # Number 0 is the value that the method returns.
            if ($parameter.SequenceNumber -eq 0) { continue }
            $most, $last = $parameter.SequenceNumber, $parameter
            if (-not ($parameter.Attributes -band [ParameterAttributes]::Optional)) { $fewest = $most }
        }
        if ($last -and $last.GetCustomAttributes().Count -and (Test-ParamArray $Reader $last)) {
            $fewest, $most = ($fewest - 1), $MostArguments
        }
        foreach ($count in $fewest..$most) { "$operator$name/$count" }
    }
}

$types = @{}
foreach ($file in [IO.Directory]::GetFiles($Folder, '*.dll')) {
    $image = [PEReader]::new([IO.File]::OpenRead($file))
    $reader = [PEReaderExtensions]::GetMetadataReader($image)
    foreach ($handle in $reader.TypeDefinitions) {
        $type = $reader.GetTypeDefinition($handle)
        $visibility = $type.Attributes -band [TypeAttributes]::VisibilityMask
        if ($visibility -notin [TypeAttributes]::Public, [TypeAttributes]::NestedPublic) { continue }
        $types[(Get-TypeName $reader $handle)] = @{
            Base    = $type.BaseType.IsNil ? '' : (Get-TypeName $reader $type.BaseType)
            Members = @(Get-OwnMember $reader $type)
        }
    }
    $image.Dispose()
}

$lines = [HashSet[string]]::new()
foreach ($name in $types.get_Keys()) {
    $null = $lines.Add($name)
    $type = $types[$name]
    $members = $type.Members
    $lines.UnionWith([string[]] $members)
    # A structure can be made without arguments, although it declares no such constructor.
    if ($type.Base -eq 'System.ValueType') { $members += '::new/0' }
    for ($base = $types[$type.Base]; $base; $base = $types[$base.Base]) { $members += $base.Members -notlike '::new/*' }
    $lines.UnionWith([string[]] ($members -replace '\A', $name))
}
[IO.File]::WriteAllLines($Output, $lines)
