# The only code on a command line. The first line of input is the step's script, with tabs for
# line ends, and starts with a comment. A line that does not end in a semicolon was cut off.
# A refusal is told in words, since PowerShell as sshd's default shell turns every exit code into 1.
begin {
    $ErrorActionPreference = 'Stop'
    $ProgressPreference = 'SilentlyContinue'
    $loaded = $false
    if ($ExecutionContext.SessionState.LanguageMode -ne 'FullLanguage') { 'volley constrained;'; exit 1 }
}
process {
    foreach ($line in $input) {
        if ($line[-1] -ne ';') { continue }
        if ($loaded) { Read-Line $line; continue }
        if ($line[0] -ne '#') { 'volley cut-off;'; exit 1 }
        $loaded = $true
        . ([ScriptBlock]::Create($line.Replace([char]9, [char]10)))
    }
}
end {
    if ($loaded) { Complete-Input }
    'volley cut-off;'
    exit 1
}
