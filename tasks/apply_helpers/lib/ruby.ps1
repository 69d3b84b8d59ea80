# Finds the Ruby that has Puppet. VOLLEY_RUBY is the target's interpreter for .rb files, if the
# inventory names one, with each word on a line of its own.

# Quotes one word of a command line. Backslashes are doubled only before a quote.
function Format-RubyArgument([string] $Word) {
    '"' + ($Word -replace '(\\*)"', '$1$1\"' -replace '(\\+)$', '$1$1') + '"'
}

# Runs a Ruby with this text on its input, and returns its exit code. Its output is the task's.
function Invoke-Ruby([string[]] $Command, [string[]] $Arguments, [string] $Text) {
    $words = @($Command | Select-Object -Skip 1) + $Arguments
    $start = New-Object Diagnostics.ProcessStartInfo
    $start.FileName = $Command[0]
    $start.Arguments = @($words | ForEach-Object { Format-RubyArgument $_ }) -join ' '
    $start.UseShellExecute = $false
    $start.RedirectStandardInput = $true
    $process = [Diagnostics.Process]::Start($start)
    try {
        ([IO.TextWriter] $process.StandardInput).Write($Text)
        $process.StandardInput.Close()
    } catch [IO.IOException] {
        # Ruby has ended without reading it all, and its exit code says why.
        $null = $_
    }
    $process.WaitForExit()
    $process.ExitCode
}

# Returns the folder in which the agent's installer has put Puppet, or nothing.
function Find-AgentFolder {
    $key = Get-ItemProperty 'HKLM:\SOFTWARE\Puppet Labs\Puppet' -ErrorAction SilentlyContinue
    $folders = @($key.RememberedInstallDir64, $key.RememberedInstallDir)
    $folders += @($env:ProgramW6432, $env:ProgramFiles) | Where-Object { $_ } |
        ForEach-Object { Join-Path $_ 'Puppet Labs\Puppet' }
    $folders | Where-Object { $_ -and (Test-Path -LiteralPath (Join-Path $_ 'puppet\bin\ruby.exe')) } |
        Select-Object -First 1
}

# Returns the words that start the Ruby which has Puppet, or nothing.
function Find-Ruby {
    $configured = @("$env:VOLLEY_RUBY" -split "`n" | Where-Object { $_ })
    $env:VOLLEY_RUBY = $null
    if ($configured -and (Get-Command $configured[0] -ErrorAction SilentlyContinue) -and
        (Invoke-Ruby $configured @('-e', "exit Gem.find_files('puppet.rb').any?") '') -eq 0) {
        return $configured
    }
    $folder = Find-AgentFolder
    if ($folder) {
        # Puppet starts Facter and other programs of the agent's by their names.
        $env:Path = (Join-Path $folder 'puppet\bin'), (Join-Path $folder 'bin'), $env:Path -join ';'
        Join-Path $folder 'puppet\bin\ruby.exe'
    }
}
