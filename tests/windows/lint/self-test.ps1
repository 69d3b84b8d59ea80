# Proves that the lint refuses what 5.1 lacks, for the right reason, and passes what it has.

# Each table goes from the start of a finding to code that must have it.
$RefusedEverywhere = @{
    'a byte that is not ASCII'   = "'caf$([char] 0xe9)'"
    'a syntax error'             = 'if ('
    'the ternary operator'       = '$a ? 1 : 2'
    '&& or ||'                   = 'a && b', 'a || b'
    'a background &'             = 'a &'
    'a clean block'              = 'function f { end { } clean { } }'
    'type arguments of a method' = '[Array]::Empty[int]()'
    'a null operator'            = '$a ?? 1', '$a ??= 1', '${a}?.b', '${a}?[0]', '"$($a ?? 1)"', '"$("$($a ?? 1)")"'
    'a pipe that starts a line'  = "a`n  | b"
    'the escape `e or `u'        = '"`e[0m"', '"`u{263a}"'
    'a newer kind of number'     = '0b101', '1u', '1ul', '1y', '1s', '1n'
}
$RefusedUnlessExempt = @{
    'the variable'                 = @(
        '$IsWindows', '$IsLinux', '$IsMacOS', '$IsCoreCLR', '$PSStyle', '$EnabledExperimentalFeatures', '"$global:iswindows"'
        '$PSNativeCommandArgumentPassing', '$PSNativeCommandUseErrorActionPreference', '$PSNativeCommandArgumentPassing = 1', '$neverSet'
    )
    'the command'                  = @(
        'ConvertFrom-CliXml', 'ConvertFrom-Markdown', 'ConvertTo-CliXml', 'Get-Error', 'Get-SecureRandom', 'Get-Uptime', 'Join-String'
        'Remove-Alias', 'Remove-Service', 'Start-ThreadJob', 'Test-Json', 'gerr', 'Microsoft.PowerShell.Utility\Get-Uptime'
    )
    # Either the cmdlet or its parameter is refused, depending on whether the scripts use that cmdlet.
    'the (command|parameter)'      = @(
        'Add-Content -AsByteStream', 'ConvertTo-Json -AsArray', 'Get-Content -AsByteStream', 'Get-Date -AsUTC'
        'Invoke-RestMethod -Authentication', 'Invoke-WebRequest -Authentication', 'Select-String -NoEmphasis'
        'Set-Content -AsByteStream', 'Split-Path -Extension', 'Test-Connection -TargetName', 'a -ProgressAction Ignore'
    )
    'the parameter'                = @(
        'ConvertFrom-Json -AsHashtable', 'ForEach-Object -Parallel', '1 | % -Parallel { }', 'Get-ChildItem -FollowSymlink'
        'Join-Path -AdditionalChildPath', 'Out-String -NoNewline', 'Select-Object -CaseInsensitive', 'Set-Service -Credential'
        'Sort-Object -Bottom', 'Start-Process -Environment', 'Start-Sleep -Duration', 'Where-Object -Not', 'Sort-Object -Sta'
        'function f { }; f -ProgressAction Ignore', '$b = @{}; Sort-Object @b'
    )
    'the (command|value)'          = 'Set-Content a -Encoding utf8NoBOM', 'a -ErrorAction:Break'
    'the value'                    = 'Get-Item a -ErrorAction:Break', 'Set-Service a -StartupType AutomaticDelayedStart'
    'the type'                     = @(
        '[uint] 1', '[short] 1', '[semver] "1.0.0"', '[IO.UnixFileMode]::None', 'param([ulong[]] $a)', '[Text.Json.JsonDocument]'
        '[Collections.Generic.List[ushort]]', '[Collections.Generic.PriorityQueue[int, int]]', 'try { } catch [Text.Json.JsonException] { }'
        'param([ValidateNotNullOrWhiteSpace()] $a)', 'New-Object IO.EnumerationOptions', 'New-Object -TypeName "System.Half"'
        '1 -as "uint"', '[type] "Half"'
    )
    'the member'                   = @(
        '[Convert]::ToHexString($a)', '[IO.File]::Move($a, $b, $true)', '[IO.Path]::Join($a, $b)', '[Math]::Clamp(1, 2, 3)'
        '[Environment]::ProcessId', '[Text.Encoding]::Latin1', '$a::HashData($b)', '[Array]::Empty()'
        '[Net.SecurityProtocolType]::Tls13', '[Net.SecurityProtocolType] "Tls12, Tls13"'
        '[Text.UTF8Encoding]::new(1, 2, 3)', 'New-Object Text.UTF8Encoding 1, 2, 3', 'New-Object IO.FileInfo'
        '$a.Kill($true)', '$a.Contains("b", "Ordinal")', '$a.ArgumentList.Add(1)', '$a.Write($bytes)', '$a.LinkTarget', '$a.WaitForExitAsync()'
        '$a.NoSuchMethod()', '"a".Replace("a", "b", "Ordinal")', '$a = [Random]::new(); $a.NextInt64()'
        'function f([Net.IPAddress] $a) { $a.IsIPv6UniqueLocal }', '[Net.Sockets.TcpClient]::new().Dispose()'
        '$a = [ServiceProcess.ServiceController]::new("b"); $a.StartType'
    )
    'Join-Path with three parts'   = 'Join-Path a b c', 'Join-Path -Resolve -Path $a b c'
    '-replace with a script block' = '$a -replace "b", { 1 }'
    'Split with a longer string'   = '$a.Split(", ")'
}
$Passed = @(
    'param($a) $a | ? { $_ } | % { "a ?? b && $_" } # $IsWindows ? 1 : 2'
    'Join-Path (Join-Path a b) c; Get-Item -LiteralPath a -ErrorAction Stop; shutdown.exe -r; $env:TEMP'
    'function Get-Mine([switch] $All) { }; Get-Mine -All; foreach ($b in 1) { $c, [int] $script:d = $b; $c + $d }'
    'param($a) 0L + 1d + 0x1b + 256KB; [uint32] 1; [string]::Join(",", $a); $a.Split("/"); $a.Kill(); $a.AnyKey'
    '[IO.Path]::Combine(1, 2, 3, 4, 5); [byte[]]::new(1); [datetime]::new(); [Text.UTF8Encoding]::UTF8; [Environment+SpecialFolder]::System'
    '[Collections.Generic.Dictionary[string, int[]]]::new(); [IO.FileShare] "Read, Delete"'
    'New-Object Text.UTF8Encoding $false; New-Object IO.FileInfo "a"; New-Object Version(1, 2); New-Object -ComObject A.B'
    'param($a) ([IO.TextWriter] $a).Write(1); $b = [Console]::Error; $b.Write(1); $c = @{}; $c.ArgumentList'
    '"``e`n"; ''`e'''
    "1 |`n  Out-String"
    '$a = $b; $b = $a; $a.Length'
)

function Test-Refused([string] $Code, [string] $Reason) {
    $pattern = $Reason.Contains('(') ? $Reason : [regex]::Escape($Reason)
    [bool] (@(Get-Finding (Read-Script 'example' $Code)).Message -match "\A$pattern")
}

function Test-Self {
    foreach ($table in $RefusedEverywhere, $RefusedUnlessExempt) {
        foreach ($reason in $table.Keys) {
            foreach ($code in $table[$reason]) {
                if (-not (Test-Refused $code $reason)) { "'$reason' is not found in: $code" }
            }
            $code = @($table[$reason])[0]
            foreach ($comment in '# not on Windows', '# not in 5.1') {
                if ((Test-Refused "$code $comment" $reason) -ne ($table -eq $RefusedEverywhere)) { "'$comment' has the wrong effect on: $code" }
            }
        }
    }
    foreach ($rule in $SyntaxRules) {
        if (-not $RefusedEverywhere[$rule.Name]) { "there is no example of $($rule.Name)" }
    }
    foreach ($code in $Passed) {
        foreach ($finding in Get-Finding (Read-Script 'example' $code)) { "'$($finding.Message)' is wrongly found in: $code" }
    }
}
