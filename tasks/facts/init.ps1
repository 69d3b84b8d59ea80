# The task `facts`: what the target is.

param(
    [string] $facter,
    [bool] $_noop,
    [Parameter(Mandatory = $true)] [string] $_installdir
)

. (Join-Path $_installdir 'volley/tasks/lib/task.ps1')

Invoke-Task 'volley/registry.ps1', 'volley/platform.ps1', 'facts/facter.ps1', 'facts/machine.ps1' {
    $windows = Get-WindowsVersion

    # The process's own variable tells what it was built for, which may be emulated.
    $system = Read-RegistryKey 'SYSTEM\CurrentControlSet\Control\Session Manager\Environment' 'PROCESSOR_ARCHITECTURE'
    $architecture = [string] $system['PROCESSOR_ARCHITECTURE']
    $asUname = @{ AMD64 = 'x86_64'; ARM64 = 'aarch64'; x86 = 'i686' }
    if ($asUname.ContainsKey($architecture)) { $architecture = $asUname[$architecture] }

    # COMPUTERNAME is the NetBIOS name: in capitals, and cut to 15 characters.
    $network = Read-RegistryKey 'SYSTEM\CurrentControlSet\Services\Tcpip\Parameters' 'Hostname', 'Domain'
    $hostname = [string] $network['Hostname']
    if (-not $hostname) { $hostname = [Environment]::MachineName }
    $fqdn = $hostname
    if ($network['Domain']) { $fqdn = "$hostname.$($network['Domain'])" }

    $found = @{}
    if ($facter -ne 'none') { $found = Get-FacterFacts $facter }

    $Task.Fields = [ordered]@{
        os              = [ordered]@{
            name    = 'windows'
            family  = 'windows'
            release = [ordered]@{ full = $windows.Release; major = $windows.Release; minor = '' }
            distro  = @{ codename = '' }
        }
        networking      = Get-NetworkingFacts $hostname $network['Domain']
        memory          = Get-MemoryFacts
        processors      = Get-ProcessorFacts $system['PROCESSOR_ARCHITECTURE']
        architecture    = $architecture
        kernel          = 'windows'
        kernelrelease   = $windows.Kernel
        hostname        = $hostname
        fqdn            = $fqdn
        package_manager = 'msi'
        service_manager = 'windows'
    }
    foreach ($fact in $found.GetEnumerator()) {
        $isOwn = $fact.Key -eq 'changed' -or $Task.Fields.Contains($fact.Key)
        if ($fact.Key -in 'os', 'networking', 'memory', 'processors' -or -not $isOwn) { $Task.Fields[$fact.Key] = $fact.Value }
    }
    "windows $($windows.Release) on $architecture"
}
