# Finds the agent's folder, which Puppet's and OpenVox's installers note in the same key.

. Import-Library 'volley/registry.ps1'

# Gives the path of a file in that folder, or nothing if it is not there. The key outlives the agent.
function Get-AgentFile([string] $Relative) {
    $noted = Read-RegistryKey 'SOFTWARE\Puppet Labs\Puppet' 'RememberedInstallDir64', 'RememberedInstallDir'
    $folder = [string] $noted['RememberedInstallDir64']
    if (-not $folder) { $folder = [string] $noted['RememberedInstallDir'] }
    $file = $folder.TrimEnd('\') + '\' + $Relative
    if ($folder -and (Test-Path -LiteralPath $file -PathType Leaf)) { $file }
}

# Gives the text of the file VERSION, or nothing.
function Read-AgentVersion {
    $file = Get-AgentFile 'VERSION'
    if ($file) { [IO.File]::ReadAllText((Convert-Path -LiteralPath $file)).Trim() }
}
