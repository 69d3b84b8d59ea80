# The far side of session.rs. For each line of JSON, runs a task and prints its exit code and output.

param([string] $Folder)

$ErrorActionPreference = 'Stop'
$lines = [IO.StreamReader]::new([Console]::OpenStandardInput(), [Text.UTF8Encoding]::new($false))
while ($line = $lines.ReadLine()) {
    $call = ConvertFrom-Json $line -AsHashtable
    $parameters = $call.parameters
    $module, $script = "$($call.task)::init" -split '::' | Select-Object -First 2
    # Volley fills in the defaults before a task sees its parameters.
    $declared = (Get-Content "$Folder/$module/tasks/$script.json" -Raw | ConvertFrom-Json -AsHashtable).parameters
    foreach ($name in $declared.Keys) {
        if ($declared[$name].Contains('default') -and $null -eq $parameters[$name]) { $parameters[$name] = $declared[$name].default }
    }
    $output = & "$Folder/$module/tasks/$script.ps1" -_installdir $Folder @parameters
    [Console]::Out.WriteLine("$LASTEXITCODE $output")
}
