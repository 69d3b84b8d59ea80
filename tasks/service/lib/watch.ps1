# Tells whether a watched path has changed since the service's latest start.
#
# Windows' clock moves in ticks, so a change counts as made at the end of its tick, which loses no
# restart; and our own start waits for that to pass, so that the next run finds none owing.

$WatchTick = [timespan]::FromMilliseconds(16)
$StartsKey = 'VolleyServiceStarts'
# Windows follows no more than this, either.
$MostLinks = 63

# Gives the Real path that a native one leads to, and the Links on the way.
function Resolve-Links([string] $Native) {
    $links = @()
    $real = [IO.Path]::GetPathRoot($Native)
    $rest = [Collections.Generic.List[string]] @($Native.Substring($real.Length) -split '[\\/]' -ne '')
    while ($rest.Count -gt 0) {
        $above, $real = $real, [IO.Path]::Combine($real, $rest[0])
        $rest.RemoveAt(0)
        $item = Get-Item -LiteralPath $real -Force -ErrorAction SilentlyContinue
        if (-not $item -or 'SymbolicLink', 'Junction' -notcontains $item.LinkType -or $links.Count -ge $MostLinks) { continue }
        $links += $item
        $target = [IO.Path]::GetFullPath([IO.Path]::Combine($above, @($item.Target)[0]))
        $real = [IO.Path]::GetPathRoot($target)
        $rest.InsertRange(0, [string[]] @($target.Substring($real.Length) -split '[\\/]' -ne ''))
    }
    @{ Real = $real; Links = $links }
}

# Gives the Time and Name of the newest, or nothing. .NET does not tell a file's change time, so it
# is the later of its creation and its last write.
function Get-NewestChange([hashtable] $Want) {
    $newest = $null
    $clock = [Diagnostics.Stopwatch]::StartNew()
    foreach ($path in $Want.Watch) {
        $native = $path
        $waiting = [Collections.Generic.Stack[IO.FileSystemInfo]]::new()
        try {
            $way = Resolve-Links (Get-Item -LiteralPath $path -Force).FullName
            $native = $way.Real
            foreach ($item in @(Get-Item -LiteralPath $native -Force) + $way.Links) { $waiting.Push($item) }
            $links = @($way.Links | ForEach-Object { $_.FullName })
            while ($waiting.Count -gt 0) {
                if ($clock.Elapsed.TotalSeconds -ge $Want.Timeout) { throw 'it took too long to go through' }
                $item = $waiting.Pop()
                $name = $item.FullName
                if ($name.StartsWith($native, [StringComparison]::OrdinalIgnoreCase)) { $name = $path + $name.Substring($native.Length) }
                foreach ($time in $item.CreationTimeUtc, $item.LastWriteTimeUtc) {
                    if (-not $newest -or $time + $WatchTick -gt $newest.Time) { $newest = @{ Time = $time + $WatchTick; Name = $name } }
                }
                if (-not ($item.Attributes -band [IO.FileAttributes]::ReparsePoint)) {
                    if ($item -is [IO.DirectoryInfo]) { foreach ($inner in $item.GetFileSystemInfos()) { $waiting.Push($inner) } }
                } elseif ($links -notcontains $item.FullName) {
                    # A link in the folder counts with the links behind it, and with its file; a folder is not entered.
                    $way = Resolve-Links $item.FullName
                    $links += $item.FullName
                    foreach ($link in $way.Links) { if ($links -notcontains $link.FullName) { $links += $link.FullName; $waiting.Push($link) } }
                    if ([IO.File]::Exists($way.Real)) { $waiting.Push([IO.FileInfo]::new($way.Real)) }
                }
            }
            continue
        } catch [Management.Automation.ItemNotFoundException], [Management.Automation.DriveNotFoundException] {
            Add-Warning "$path does not exist, so it is not watched; to notice a removal, watch its folder"
            continue
        } catch {
            $reason = Get-Reason $_
        }
        Stop-Task 'watch-failed' "Could not tell whether $path has changed: $reason. Log in as an administrator, or watch less."
    }
    $newest
}

# A process that holds several services is older than their starts, so we note our own.
function Get-LatestStart([hashtable] $Want, [hashtable] $Found) {
    $started = Get-ProcessStart (Get-ServiceProcess $Found.Id)
    $noted = (Read-RegistryKey "SOFTWARE\$StartsKey" $Found.Id)[$Found.Id]
    if ($noted -and (-not $started -or [long] $noted -gt $started.Ticks)) { return [datetime]::new([long] $noted, [DateTimeKind]::Utc) }
    if ($started) { return $started }
    # Without a process, what it reads is still to be read.
    if ($Found.State -ne 'running') { return [datetime]::MaxValue }
    Stop-WithLog 'service-query-failed' $Found ("Could not read when $($Want.Name) was started: WMI does not tell of its process. " +
        'Log in as an administrator, and check that WMI is running.')
}

function Save-Start([string] $Service, [datetime] $Time) {
    try { Set-VolatileValue $StartsKey $Service ([string] $Time.Ticks) } catch { Add-Warning "the time of this start was not noted: $(Get-Reason $_)" }
}

# In a dry run, gives a watched path that an earlier step would have changed, or nothing.
function Get-ForeseenPath([hashtable] $Want) {
    if ($Want.Watch.Count -eq 0 -or $Want.Foreseen.Count -eq 0) { return }
    $resolve = {
        $native = $null
        try { $native = $ExecutionContext.SessionState.Path.GetUnresolvedProviderPathFromPSPath($args[0]) } catch { return }
        (Resolve-Links $native).Real.TrimEnd('\', '/') + [IO.Path]::DirectorySeparatorChar
    }
    $trees = @($Want.Watch | ForEach-Object { & $resolve $_ })
    foreach ($path in @($Want.Foreseen -match '\A([A-Za-z]:|\\)[\\/]')) {
        $real = & $resolve $path
        if ($real -and ($trees | Where-Object { $real.StartsWith($_, [StringComparison]::OrdinalIgnoreCase) })) { return $path }
    }
    if ($Want.Foreseen -contains '*') {
        Add-Warning "earlier steps would change more files than could be listed, so a real run may yet restart $($Want.Name)"
    }
}

# Gives the name of what has changed, or nothing.
function Get-ChangedPath([hashtable] $Want, [hashtable] $Found) {
    $foreseen = Get-ForeseenPath $Want
    if ($foreseen) { return $foreseen }
    $newest = Get-NewestChange $Want
    if ($newest -and $newest.Time -ge (Get-LatestStart $Want $Found)) { $newest.Name }
}
