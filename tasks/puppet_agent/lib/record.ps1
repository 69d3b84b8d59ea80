# The note in which a worker tells how far an upgrade has come, for its own task or for a later one.
# It goes with the next reboot. Needs registry.ps1.
#
#   Id, From         which upgrade this is, and the version before it
#   Stopped          the services that it has set out to stop, and owes a start
#   Startup          how the services were set to start, for those that are to stay so
#   RememberedMode   the start-up mode that the installer remembered, or null if the user gave a new one
#   Done             whether it has ended; then Code is msiexec's, or null if that was not run,
#                    and Trouble says what went wrong with a service

$RecordKey = 'VolleyAgentUpgrade'

function Write-Upgrade([hashtable] $Record) { Set-VolatileValue $RecordKey 'Latest' (Format-Json $Record) }

function Read-Upgrade {
    $text = (Read-RegistryKey "SOFTWARE\$RecordKey" 'Latest')['Latest']
    if ($text) { ConvertFrom-Json $text }
}

# Gives the latest record, unless a task has told how that upgrade ended.
function Read-UnreportedUpgrade {
    $record = Read-Upgrade
    if ($record -and $record.Id -ne (Read-RegistryKey "SOFTWARE\$RecordKey" 'Reported')['Reported']) { $record }
}

# A user who may not write there leaves it to be told again.
function Set-UpgradeReported([object] $Record) {
    if ($Task.DryRun) { return }
    try { Set-VolatileValue $RecordKey 'Reported' $Record.Id } catch [Security.SecurityException] { return }
}
