# What the shipped scripts may use of PowerShell itself, which .NET Framework's assemblies do not hold.
#
# Before you add a name, find it in the reference for 5.1: the folder reference/5.1 of the repository
# MicrosoftDocs/PowerShell-Docs, or Microsoft Learn with the version set to 5.1.
@{
    # Each cmdlet, with the full names of its parameters.
    Cmdlets          = @{
        'Add-Type'             = 'AssemblyName', 'PassThru', 'TypeDefinition'
        'Convert-Path'         = 'LiteralPath'
        'ConvertFrom-Json'     = @()
        'Export-Clixml'        = 'Depth', 'InputObject', 'LiteralPath'
        'ForEach-Object'       = @()
        'Get-Acl'              = 'LiteralPath'
        'Get-ChildItem'        = 'LiteralPath', 'Name'
        'Get-CimClass'         = 'ClassName'
        'Get-CimInstance'      = 'ClassName', 'Filter', 'OperationTimeoutSec', 'Property'
        'Get-Command'          = @()
        'Get-ExecutionPolicy'  = 'Scope'
        'Get-FileHash'         = 'Algorithm', 'InputStream', 'LiteralPath'
        'Get-Item'             = 'Force', 'LiteralPath'
        'Get-ItemProperty'     = @()
        'Get-Process'          = 'Id'
        'Get-Unique'           = @()
        'Get-Variable'         = 'Name', 'Scope', 'ValueOnly'
        'Get-WinEvent'         = 'FilterHashtable', 'MaxEvents'
        'Import-Clixml'        = 'LiteralPath'
        'Import-Module'        = @()
        'Invoke-CimMethod'     = 'Arguments', 'ClassName', 'MethodName', 'OperationTimeoutSec'
        'Join-Path'            = @()
        'New-CimInstance'      = 'CimClass', 'ClientOnly', 'Property'
        'New-Item'             = 'ItemType', 'Path', 'Value'
        'New-Object'           = 'ArgumentList', 'ComObject', 'TypeName'
        'Out-Default'          = @()
        'Out-String'           = 'Stream', 'Width'
        'Register-ArgumentCompleter' = 'CommandName', 'Native', 'ScriptBlock'
        'Register-EngineEvent' = 'Action', 'SourceIdentifier', 'SupportEvent'
        'Remove-Item'          = 'LiteralPath'
        'Select-Object'        = 'First', 'Last', 'Skip'
        'Set-Acl'              = 'AclObject', 'LiteralPath'
        'Set-Service'          = 'Name', 'StartupType'
        'Set-StrictMode'       = 'Version'
        'Set-Variable'         = 'Name', 'Scope', 'Value'
        'Sort-Object'          = 'Descending', 'Property', 'Unique'
        'Start-Process'        = 'ArgumentList', 'FilePath', 'NoNewWindow', 'PassThru', 'Wait'
        'Start-Sleep'          = 'Milliseconds', 'Seconds'
        'Test-Path'            = 'LiteralPath', 'PathType'
        'Wait-Process'         = 'Id', 'Timeout'
        'Where-Object'         = @()
    }
    CommonParameters = 'ErrorAction'

    # The values of the parameters that take one of a few words.
    Values           = @{
        Algorithm   = 'SHA256'
        Encoding    = 'UTF8'
        ErrorAction = 'Ignore', 'SilentlyContinue', 'Stop'
        ItemType    = 'SymbolicLink'
        PathType    = 'Leaf'
        StartupType = 'Automatic', 'Disabled', 'Manual'
    }

    # Programs that run only on a machine that is not Windows. A name that ends in .exe needs no entry.
    Programs         = 'chown', 'cp', 'id', 'stat', 'volley'

    # See about_Automatic_Variables and about_Preference_Variables.
    Variables        = @(
        '?', '_', 'args', 'Error', 'ExecutionContext', 'false', 'HOME', 'Host', 'input', 'LASTEXITCODE', 'Matches', 'null'
        'PID', 'PSScriptRoot', 'PSVersionTable', 'true'
        'ErrorActionPreference', 'OutputEncoding', 'ProgressPreference', 'PSDefaultParameterValues'
    )
    # Volley sets these in the lines that it puts before a script.
    GivenVariables   = '_volley', '_volleyValues'

    # See about_Type_Accelerators. One that only leaves out `System.`, such as [string], needs no entry.
    Accelerators     = @{
        bool        = 'System.Boolean'
        hashtable   = 'System.Collections.Hashtable'
        int         = 'System.Int32'
        long        = 'System.Int64'
        ordered     = 'System.Collections.Specialized.OrderedDictionary'
        Parameter   = 'System.Management.Automation.ParameterAttribute'
        ref         = 'System.Management.Automation.PSReference'
        regex       = 'System.Text.RegularExpressions.Regex'
        scriptblock = 'System.Management.Automation.ScriptBlock'
        switch      = 'System.Management.Automation.SwitchParameter'
    }

    # Keys of the scripts' own tables, which would be taken for a newer property of a .NET type.
    TableKeys        = 'StartType'

    # Types and members, written as index.ps1 writes them.
    Api              = @(
        # These are PowerShell's own. The repository PowerShell/PowerShellStandard lists 5.1's, in src/5.
        'System.Management.Automation.CommandNotFoundException'
        'System.Management.Automation.CompletionResult'
        'System.Management.Automation.CompletionResult::new/4'
        'System.Management.Automation.DriveNotFoundException'
        'System.Management.Automation.ErrorRecord'
        'System.Management.Automation.ItemNotFoundException'
        'System.Management.Automation.Language.CodeGeneration'
        'System.Management.Automation.Language.CodeGeneration::EscapeSingleQuotedStringContent/1'
        'System.Management.Automation.Language.Parser'
        'System.Management.Automation.Language.Parser::ParseInput/3'
        'System.Management.Automation.Language.StringConstantExpressionAst'
        'System.Management.Automation.ParameterAttribute'
        'System.Management.Automation.PSReference'
        'System.Management.Automation.PSSecurityException'
        'System.Management.Automation.ScriptBlock'
        'System.Management.Automation.ScriptBlock::Create/1'
        'System.Management.Automation.SwitchParameter'
        '->FindAll/2', '->GetCommand/2', '->GetUnresolvedProviderPathFromPSPath/1', '->SetShouldExit/1', '->ValidateScriptInfo/1'
        '->GetSteppablePipeline/0', '->Begin/1', '->Process/1', '->End/0'
        # These belong to Windows Installer's automation interface.
        '->Execute/0', '->Fetch/0', '->OpenDatabase/2', '->OpenView/1', '->StringData/1'
    )
}
