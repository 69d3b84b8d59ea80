# The task `package::available`: checks that a rollback could get a version back. It changes nothing.

param(
    [string] $name,
    [string] $version,
    [string] $source,
    [int] $lock_timeout,
    [bool] $_noop,
    [Parameter(Mandatory = $true)] [string] $_installdir
)

. (Join-Path $_installdir 'volley/tasks/lib/task.ps1')

$libraries = 'volley/parameters.ps1', 'volley/registry.ps1', 'volley/scratch.ps1', 'volley/download.ps1',
'package/request.ps1', 'package/versions.ps1', 'package/products.ps1', 'package/archive.ps1', 'package/source.ps1'

Invoke-Task $libraries {
    if (-not $source) {
        Stop-Task 'rollback-unavailable' ("Windows has no repository, so a rollback could not bring $name $version back. " +
            'Give its file as rollback_source, or set rollback=false.')
    }
    if ($source -cmatch '\Ahttp:') {
        Stop-Invalid 'rollback_source' 'cannot be an http:// URL, as it has no checksum; use https://, or a path on the target'
    }
    $want = @{ Name = $name.Trim(); Version = $version; Source = $source; Sha256 = '' }
    Assert-RequestSource $want
    $folder = New-PrivateFolder $_installdir
    try { $null = Get-SourceArchive $want $folder } finally { Remove-PrivateFolder $folder }
    "$name $version is available for a rollback"
}
