# Fetches a URL to a file.
#
# A URL can hold a password or a signed query. It stays inside this process, and .NET's messages,
# which may quote it, give way to our own.

$DownloadSeconds = 1800
$DownloadStallSeconds = 60
$DownloadRedirects = 20

# Gives the URL without credentials, query and fragment.
function Format-Url([string] $Url) {
    $scheme, $rest = $Url -split '://', 2
    # There is no telling a password with a '?' in it from a query with an '@'.
    if ($rest -match '[?#].*@') { return "${scheme}://..." }
    "${scheme}://" + ($rest -replace '\A.*@' -replace '[?#].*')
}

# Needs parameters.ps1. It refuses what the implementations in sh cannot take either.
function Assert-Url([string] $Parameter, [string] $Url) {
    if ($Url -cmatch '[\x00-\x20\x7f"\\]') { Stop-Invalid $Parameter 'must have its spaces, quotes and backslashes percent-encoded' }
}

# It tries $Retries more times, a second apart, unless the server has refused.
function Save-Url([string] $Url, [string] $File, [int] $Retries) {
    # Windows PowerShell may start with only SSL 3 and TLS 1.0. Zero leaves the choice to Windows.
    $protocols = [Net.ServicePointManager]::SecurityProtocol
    if ([int] $protocols -ne 0) {
        [Net.ServicePointManager]::SecurityProtocol = $protocols -bor [Net.SecurityProtocolType]::Tls12
    }
    for ($left = $Retries; ; $left--) {
        try { $problem = Receive-Url $Url $File } catch { $problem = Get-DownloadProblem $_.Exception }
        if (-not $problem) { return }
        if ($left -le 0 -or $problem -match 'HTTP 40[0-7]') { break }
        Start-Sleep -Seconds 1
    }
    $shown = Format-Url $Url
    $message = "Could not download ${shown}: $problem. Check the address, and that the target can fetch it."
    Stop-Task 'download-failed' $message @{ source = $shown }
}

# Gives the problem, or nothing. Redirects are followed here, as .NET would follow one from HTTPS to HTTP.
function Receive-Url([string] $Url, [string] $File) {
    $first = $null
    if (-not [uri]::TryCreate($Url, [UriKind]::Absolute, [ref] $first)) {
        return 'the URL is malformed (special characters in a password need percent-encoding)'
    }
    $clock = [Diagnostics.Stopwatch]::StartNew()
    $address = $first
    foreach ($hop in 0..$DownloadRedirects) {
        $response = Get-WebResponse $address $first
        try {
            $code = [int] $response.StatusCode
            if ($code -ge 200 -and $code -lt 300) { return Save-WebResponse $response $File $clock }
            $location = $response.Headers['Location']
            if ($code -ge 400 -or -not $location) { return "the server answered HTTP $code" }
        } finally {
            $response.Close()
        }
        $address = [uri]::new($address, [string] $location)
        if (@('https', $first.Scheme) -notcontains $address.Scheme) { return 'it redirects to a protocol that is not allowed' }
    }
    'it redirects too often'
}

# The credentials of $First go only to its own server.
function Get-WebResponse([uri] $Address, [uri] $First) {
    $request = [Net.WebRequest]::CreateHttp($Address.GetComponents([UriComponents]::HttpRequestUrl, [UriFormat]::UriEscaped))
    $request.AllowAutoRedirect = $false
    $request.UserAgent = 'volley'
    $request.Timeout = $DownloadStallSeconds * 1000
    $request.ReadWriteTimeout = $DownloadStallSeconds * 1000
    if ($First.UserInfo -and $Address.Scheme -eq $First.Scheme -and $Address.Authority -eq $First.Authority) {
        $credentials = $First.UserInfo
        if (-not $credentials.Contains(':')) { $credentials += ':' }
        $bytes = [Text.Encoding]::UTF8.GetBytes([uri]::UnescapeDataString($credentials))
        $request.Headers.Add('Authorization', 'Basic ' + [Convert]::ToBase64String($bytes))
    }
    try {
        $request.GetResponse()
    } catch {
        $web = Find-Exception $_.Exception ([Net.WebException])
        if (-not $web -or -not $web.Response) { throw }
        $web.Response
    }
}

# Gives the problem, or nothing.
function Save-WebResponse([Net.WebResponse] $Response, [string] $File, [Diagnostics.Stopwatch] $Clock) {
    $unwritable = "the file could not be written in $([IO.Path]::GetDirectoryName($File))"
    $body = $Response.GetResponseStream()
    $buffer = [byte[]]::new(256KB)
    try { $output = [IO.File]::Create($File) } catch { return $unwritable }
    try {
        while (($count = $body.Read($buffer, 0, $buffer.Length)) -gt 0) {
            try {
                $output.Write($buffer, 0, $count)
                $output.Flush()
            } catch {
                return $unwritable
            }
            if ($Clock.Elapsed.TotalSeconds -gt $DownloadSeconds) { return 'it timed out' }
        }
        # .NET Framework can take an early end of the connection for the end of the file.
        if ($output.Length -lt $Response.ContentLength) { 'the connection broke' }
    } finally {
        $output.Dispose()
    }
}

function Find-Exception([Exception] $Exception, [type] $Type) {
    while ($Exception -and $Exception -isnot $Type) { $Exception = $Exception.InnerException }
    $Exception
}

# Windows PowerShell tells the cause in the WebException's status, and PowerShell 7 in an inner exception.
function Get-DownloadProblem([Exception] $Exception) {
    $web = Find-Exception $Exception ([Net.WebException])
    $socket = Find-Exception $Exception ([Net.Sockets.SocketException])
    $signs = @()
    if ($web) { $signs += [string] $web.Status }
    if ($socket) { $signs += [string] $socket.SocketErrorCode }
    if (Find-Exception $Exception ([Security.Authentication.AuthenticationException])) { $signs += 'TrustFailure' }
    if (Find-Exception $Exception ([IO.IOException])) { $signs += 'ReceiveFailure' }

    $problems = [ordered]@{
        'NameResolutionFailure|HostNotFound|TryAgain'     = 'the name of the server or proxy does not resolve'
        'TrustFailure|SecureChannelFailure'               = "TLS failed, or the server's certificate is not trusted"
        'ConnectFailure|ConnectionRefused|Unreachable'    = 'the server could not be reached'
        'Timeout|TimedOut'                                = 'it timed out'
        'ReceiveFailure|SendFailure|ConnectionClosed|Reset' = 'the connection broke'
    }
    foreach ($pattern in $problems.Keys) {
        if (($signs -join ' ') -match $pattern) { return $problems[$pattern] }
    }
    ".NET reported $($Exception.GetBaseException().GetType().Name) $signs".Trim()
}
