# The first half of the step `copy`: prints what the destination holds, and changes nothing.
# docs/internals/copy.md describes the lines, which come before the task's result.

param(
    [string] $destination,
    [bool] $delete,
    [string] $stage_prefix,
    [bool] $_noop,
    [Parameter(Mandatory = $true)] [string] $_installdir
)

. (Join-Path $_installdir 'volley/tasks/lib/task.ps1')

Invoke-Task 'copy_helpers/listing.ps1' {
    $listing = Get-Listing $destination $delete $stage_prefix
    $lines = $listing.Lines
    $lines.Add("fingerprint =$($listing.Fingerprint)")
    if ($listing.Leftovers.Count -gt 0) { $lines.Add('leftovers =') }
    foreach ($vital in $env:SystemRoot, $env:ProgramFiles, $env:ProgramData, $env:USERPROFILE, $ModulesFolder) {
        if ($vital) { $lines.Add((Format-Line 'vital' $vital)) }
    }
    Invoke-FileCall "read $destination" {
        $hasher = [Security.Cryptography.SHA256CryptoServiceProvider]::new()
        foreach ($file in $listing.FoundFiles) {
            $stream = Open-File $file
            try { $lines.Add('sha256 =' + (ConvertTo-HexText $hasher.ComputeHash($stream))) } finally { $stream.Dispose() }
        }
    }
    [Console]::Out.Write(($lines -join "`n") + "`n")
    [Console]::Out.Flush()
}
