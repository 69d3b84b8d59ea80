# Asks Facter for its facts, as Bolt does where Facter is installed.

. Import-Library 'puppet_agent/home.ps1', 'volley/program.ps1'

$FacterSeconds = 180
$FacterMaxCharacters = 8MB

# Gives each of Facter's facts by name, as the JSON that Facter printed. Without Facter there are none.
function Get-FacterFacts([string] $Choice) {
    $program = Get-AgentFile 'bin\facter.bat'
    if (-not $program) {
        if ($Choice -eq 'all') { Add-Warning 'facter=all added nothing, as Facter is not installed' }
        return @{}
    }
    $program = Convert-Path -LiteralPath $program

    # Facter 4 ignores the blocklist of --config when it is given --puppet, so the two never meet.
    $arguments = '--json --show-legacy --no-color'
    if ($Choice -eq 'all') {
        $arguments += ' --puppet'
    } elseif (-not (Test-Path -LiteralPath "$env:ProgramData\PuppetLabs\facter\etc\facter.conf")) {
        $arguments += ' --config "%VOLLEY_FACTER_CONFIG%"'
    }
    $variables = @{ VOLLEY_FACTER_CONFIG = Get-LibraryPath 'facts/facter.conf' }
    $run = Invoke-Program $program $arguments $FacterSeconds ([Text.UTF8Encoding]::new($false)) $variables
    if (-not $run) { Stop-Facter "gave no answer within $FacterSeconds s" }

    $lines = @($run.Errors -split "`n" | Where-Object { $_.Trim() -and -not $_.StartsWith("`t") } | Select-Object -First 3)
    $complaint = @($lines | ForEach-Object { $_.Substring(0, [Math]::Min($_.Length, 300)) }) -join "`n"
    if ($complaint) { $complaint = ": $complaint" }
    # Facter ends with 1 when a custom fact has failed, and still prints the others.
    if ($run.Code -notin 0, 1) { Stop-Facter "ended with exit code $($run.Code)$complaint" }
    if ($run.Output.Length -gt $FacterMaxCharacters) { Stop-Facter "printed more than 8 MiB$complaint" }
    $facts = Split-FacterOutput $run.Output
    if ($facts.psbase.Count -eq 0) { Stop-Facter "printed no facts$complaint" }
    # Facter 3, and a Facter with settings of its own, report a cloud's metadata whatever they are asked.
    if ($Choice -ne 'all') {
        foreach ($name in @($facts.psbase.Keys) -cmatch '^(ec2_|gce_|gce$|az_metadata$)') { $facts.Remove($name) }
    }
    if ($run.Code -ne 0) { Add-Warning "Facter could not find every fact$complaint" }
    $facts
}

# The object starts at the last line that starts with a brace, since custom facts can print before
# it. ConvertFrom-Json will not do: it refuses keys that differ only in case, and rewrites dates.
function Split-FacterOutput([string] $Output) {
    $text = $Output.Substring($Output.LastIndexOf("`n{", [StringComparison]::Ordinal) + 1)
    if (-not $text.StartsWith('{', [StringComparison]::Ordinal)) { return @{} }
    $facts = [ordered]@{}
    $depth = 0
    $name = $null
    foreach ($token in [regex]::Matches($text, '"((?>[^"\\]+|\\.)*)"(\s*:)?|[{}\[\],]')) {
        $mark = $token.Value[0]
        if ($mark -eq '{' -or $mark -eq '[') { $depth++ }
        if ($depth -eq 1 -and $token.Groups[2].Success) {
            $name = [regex]::Unescape($token.Groups[1].Value)
            $start = $token.Index + $token.Length
        } elseif ($depth -eq 1 -and $null -ne $name -and ($mark -eq ',' -or $mark -eq '}')) {
            $facts[$name] = New-RawJson ($text.Substring($start, $token.Index - $start) -replace '\n *')
        }
        if ($mark -eq '}' -or $mark -eq ']') { $depth-- }
        if ($depth -eq 0) { return $facts }
    }
    @{}
}

# The task's own facts are no substitute, since a plan would branch differently on them.
function Stop-Facter([string] $How) {
    Stop-Task 'facter-failed' "Facter $How`nRepair it on the target, or pass facter=none to do without it."
}
