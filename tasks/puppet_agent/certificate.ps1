# The task `puppet_agent::certificate`: the agent's side of enrolment.

param(
    [string] $action,
    [int] $lock_timeout,
    [bool] $_noop,
    [Parameter(Mandatory = $true)] [string] $_installdir
)

. (Join-Path $_installdir 'volley/tasks/lib/task.ps1')

# Even a dry run needs an administrator, as Puppet gives every other user settings and certificates of their own.
function Find-Puppet {
    $program = Get-AgentFile 'bin\puppet.bat'
    if ($program) {
        Add-PassedCheck 'program' "puppet is $program"
    } else {
        Add-FailedCheck 'program' 'there is no puppet; install an agent first, with puppet_agent::install'
    }
    $Task.DryRun = $false
    Add-PrivilegeCheck
    $Task.DryRun = $_noop
    Assert-Checks
    Convert-Path -LiteralPath $program
}

# Gives the Program and its settings. The other sections of puppet.conf can name another certificate.
function Read-Settings([string] $Program) {
    $run = Invoke-Puppet $Program ('config print --section agent certname ca_server hostcert hostcsr hostprivkey ' +
        'localcacert ssl_lockfile agent_catalog_run_lockfile')
    if ($run.Code -ne 0) { Stop-Puppet 'puppet-failed' $run "Could not read the agent's settings. Fix the cause below first." }
    $agent = @{ Program = $Program }
    foreach ($found in [regex]::Matches($run.Output, '(?m)^([a-z_]+) = (.*)$')) { $agent[$found.Groups[1].Value] = $found.Groups[2].Value }
    if (-not $agent['certname']) { Stop-Puppet 'puppet-failed' $run 'The agent has no certname. Set one in puppet.conf.' }
    $Task.Fields['certname'], $Task.Fields['ca_server'] = $agent['certname'], $agent['ca_server']
    $agent
}

# Reports the status, and the fingerprint of the certificate or else of the request.
function Read-Certificate([hashtable] $Agent) {
    $Task.Fields['status'], $Task.Fields['fingerprint'] = 'absent', $null
    foreach ($kind in @('requested', 'hostcsr'), @('signed', 'hostcert')) {
        $item = Get-Item -LiteralPath $Agent[$kind[1]] -ErrorAction SilentlyContinue
        if ($item) { $Task.Fields['status'], $Task.Fields['fingerprint'] = $kind[0], (Get-PemFingerprint $item.FullName) }
    }
}

# The SHA-256 of the first object in the file, as Puppet writes it; nothing for a damaged one.
function Get-PemFingerprint([string] $File) {
    $body = [regex]::Match([IO.File]::ReadAllText($File), '-----BEGIN[^-]+-----([^-]+)-----END').Groups[1].Value
    try { $bytes = [Convert]::FromBase64String($body) } catch [FormatException] { return }
    # The default implementation is refused where FIPS is enforced.
    [BitConverter]::ToString([Security.Cryptography.SHA256CryptoServiceProvider]::new().ComputeHash($bytes)).Replace('-', ':')
}

# This also tells that the same request was sent again.
function Get-FilesState([hashtable] $Agent) {
    $items = 'hostcert', 'hostcsr', 'hostprivkey', 'localcacert' | ForEach-Object { Get-Item -LiteralPath $Agent[$_] -ErrorAction SilentlyContinue }
    @($items | ForEach-Object { "$($_.FullName) $($_.LastWriteTimeUtc.Ticks)" }) -join "`n"
}

# One command does all that is left to do, under Puppet's own lock: key, request and download.
function Request-Certificate([hashtable] $Agent) {
    $certname, $server, $before = $Agent['certname'], $Agent['ca_server'], (Get-FilesState $Agent)
    # A request that is on file has been sent.
    $run = Invoke-Bootstrap $Agent $lock_timeout {
        Read-Certificate $Agent
        $Task.Fields['status'] -eq 'signed' -or "$action $($Task.Fields['status'])" -eq 'request requested'
    }
    Read-Certificate $Agent
    if ($run -and (Get-FilesState $Agent) -cne $before) { $Task.Changed = $true }
    if (-not $run -or $Task.Fields['status'] -eq 'signed') { return }

    if ($run.Output.Contains('does not match its private key')) {
        Stop-Puppet 'certificate-mismatch' $run ("$server has a certificate for $certname that was made for another key. " +
            "If no other machine has that name, run 'puppetserver ca clean --certname $certname' on the CA.")
    }
    if (-not $run.Output.Contains('has not been signed yet')) {
        Stop-Puppet 'puppet-failed' $run "Could not ask $server for the certificate of $certname. Check the agent's server setting, and the cause below."
    }
    if ($action -eq 'fetch') {
        Stop-Task 'not-signed' "$server has not signed the request of $certname. Sign it, and check that this is the CA that you mean."
    }
    # The CA refuses a second request under one name, and Puppet then keeps no file of it.
    $Task.Fields['status'] = 'requested'
    if (-not $Task.Fields['fingerprint'] -and $run.Output -cmatch 'Request fingerprint \(SHA256\): ([0-9A-F:]+)') {
        $Task.Fields['fingerprint'] = $Matches[1]
    }
}

Invoke-Task 'volley/parameters.ps1', 'volley/checks.ps1', 'puppet_agent/home.ps1', 'puppet_agent/puppet.ps1' {
    . Import-Library 'volley/services.ps1', 'puppet_agent/ssl_lock.ps1'

    $Task.Fields = [ordered]@{ status = $null; certname = $null; fingerprint = $null; ca_server = $null }
    $agent = Read-Settings (Find-Puppet)
    $certname, $server = $agent['certname'], $agent['ca_server']
    Read-Certificate $agent

    if ($Task.Fields['status'] -ne 'signed' -and -not $Task.DryRun) {
        Request-Certificate $agent
    } elseif ($Task.Fields['status'] -ne 'signed' -and "$action $($Task.Fields['status'])" -ne 'request requested') {
        $Task.Changed = $true
        $holder = Get-LockHolder $agent['ssl_lockfile']
        if ($holder) { Add-Warning "$($holder.Name) holds $($agent['ssl_lockfile']) now" }
        if ($action -eq 'fetch') { Add-Warning 'the CA was not asked, and a real run fails unless it has signed the request' }
        return "would $action a certificate for $certname from $server"
    }

    if ($Task.Fields['status'] -eq 'requested') {
        if ($Task.Changed) { return "asked $server for a certificate for $certname" }
        return "$certname is waiting for its certificate"
    }
    $run = Invoke-Puppet $agent.Program 'ssl verify --color=false'
    if ($run.Code -ne 0) {
        Stop-Puppet 'verify-failed' $run ("The certificate of $certname is not valid. To start again, " +
            "run 'puppet ssl clean' here and 'puppetserver ca clean --certname $certname' on the CA.")
    }
    if ($Task.Changed) { return "fetched and verified the certificate of $certname" }
    "$certname already has a valid certificate"
}
