# Prints objects whole, in the child PowerShell. Left to itself, PowerShell cuts a table to the width
# of the hidden console, and loses one that it is still laying out when the code throws. A wider
# console is no cure, since 5.1 would pad every row that the user's code writes to a file.

# Runs the script block or file that it is given, and notes whether that failed.
$_volley.run = {
    # PowerShell lets a program write straight to our output only if the next command has this name.
    function private:Out-Default {
        process {
            if ($_ -is [string] -or $_ -is [ValueType] -or $_ -is [Management.Automation.ErrorRecord]) {
                if ($_volley.table) { & $_volley.endTable }
                $_
            } elseif ($null -ne $_) {
                if (-not $_volley.table) { & $_volley.beginTable }
                foreach ($row in $_volley.table.Process($_)) { $row.TrimEnd() }
            }
        }
    }
    $_volley.entry = $args[0]
    & $_volley.entry | Out-Default
    if (-not $?) { $_volley.failed = $true }
    if ($_volley.table) { & $_volley.endTable }
}

$_volley.beginTable = {
    if (-not $_volley.flushesOnExit) {
        $_volley.flushesOnExit = $true
        Register-EngineEvent -SourceIdentifier PowerShell.Exiting -SupportEvent -Action {
            if ($_volley.table) { foreach ($row in & $_volley.endTable) { [Console]::Out.WriteLine($row) } }
        }
    }
    $_volley.table = { Microsoft.PowerShell.Utility\Out-String -Stream -Width 4096 }.GetSteppablePipeline()
    $_volley.table.Begin($true)
}

$_volley.endTable = {
    $rows = $_volley.table.End()
    $_volley.table = $null
    foreach ($row in $rows) { $row.TrimEnd() }
}
