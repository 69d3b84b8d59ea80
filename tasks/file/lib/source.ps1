# The parameters `source` and `sha256`: content from a URL, and content that must have a checksum.
#
# For a URL, the request's Source is what messages show of it.

# A URL is fetched for this only if no checksum was given.
function Get-WantedSha256([hashtable] $Want) {
    if ($Want.Url) {
        if (-not $Want.SourceSha256) { Receive-Source $Want }
        return $Want.SourceSha256
    }
    $actual = Get-Sha256 $Want.Source { Open-Wanted $Want }
    if ($Want.SourceSha256) { Assert-SourceChecksum $Want $actual }
    $actual
}

# Downloads to the file Download, once. That is at the first comparison, and so before the claim is taken.
function Receive-Source([hashtable] $Want) {
    if ($Want.Download) { return }
    $Want.DownloadFolder = New-PrivateFolder $env:TEMP
    $Want.Download = Join-Path $Want.DownloadFolder 'download'
    Save-Url $Want.Url $Want.Download 0
    $actual = Get-Sha256 $Want.Source { Open-Wanted $Want }
    if (-not $Want.SourceSha256) { $Want.SourceSha256 = $actual }
    Assert-SourceChecksum $Want $actual
}

function Assert-SourceChecksum([hashtable] $Want, [string] $Actual) {
    $expected = $Want.SourceSha256
    if ($Actual -ceq $expected) { return }
    $message = "The SHA-256 of $($Want.Source) is $Actual, not $expected. Find out why the file differs before changing sha256."
    Stop-Task 'checksum-mismatch' $message ([ordered]@{ expected = $expected; actual = $Actual })
}
