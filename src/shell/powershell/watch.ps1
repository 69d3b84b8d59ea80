# Feeds a child process and passes its output on, until it ends or is asked to stop.

function Stop-Child([Diagnostics.Process]$Child) {
    $killed = $true
    $reason = if (Test-Mutex "$($step.job.token)-timeout") { 'timeout' } else { 'interrupt' }
    if ($onWindows) {
        $null = & "$env:SystemRoot\System32\taskkill.exe" /T /F /PID $Child.Id
        # 128 means that one of them had gone already.
        $killed = $LASTEXITCODE -in 0, 128
        # taskkill needs WMI, which not every user may use. Its descendants are then in doubt.
        if (-not $killed) { try { $Child.Kill(); [void]$Child.WaitForExit(10000); Remove-Owned } catch { } }
    } else {
        $Child.Kill($true) # not on Windows
    }
    if (-not $killed -or -not $Child.WaitForExit(10000)) { Send-Frames; throw 'a process could not be ended' }
    # Otherwise it had finished first.
    if ($Child.ExitCode -ne 0) { Add-Frame 'signalled'; Add-Frame "stopped $reason" }
}

# Returns how many bytes it took.
function Read-Pipe([hashtable]$Pipe) {
    if (-not $Pipe.read -or -not $Pipe.read.IsCompleted) { return 0 }
    $length = $Pipe.read.GetAwaiter().GetResult()
    $Pipe.read = $null
    if ($length) {
        Add-Frame ($Pipe.name + ' ' + [Convert]::ToBase64String($Pipe.buffer, 0, $length))
        $Pipe.read = $Pipe.stream.ReadAsync($Pipe.buffer, 0, $Pipe.buffer.Length)
    }
    $length
}

# Output is held for up to $Hold milliseconds, as each piece may cost a request.
function Watch-Child([Diagnostics.Process]$Child, [byte[]]$Feed, [int]$Hold) {
    # Each read and write takes a thread, and a small machine starts with too few.
    [void][Threading.ThreadPool]::SetMinThreads(8, 8)
    $writing = $Child.StandardInput.BaseStream.WriteAsync($Feed, 0, $Feed.Length)
    $pipes = @{ name = 'out'; stream = $Child.StandardOutput.BaseStream }, @{ name = 'err'; stream = $Child.StandardError.BaseStream }
    foreach ($pipe in $pipes) {
        $pipe.buffer = [byte[]]::new(49152)
        $pipe.read = $pipe.stream.ReadAsync($pipe.buffer, 0, $pipe.buffer.Length)
    }
    $held = [Diagnostics.Stopwatch]::new()
    # Something that the child left running may keep the pipes open. What the child itself wrote
    # has come once they have been idle for a second, or have given more than they can hold.
    $idle = [Diagnostics.Stopwatch]::new()
    $late = 0
    while ($true) {
        if ($writing -and $writing.IsCompleted) {
            $writing = $null
            try { $Child.StandardInput.Close() } catch { }
        }
        if (-not $Child.HasExited -and (Test-Stop)) { Stop-Child $Child }
        $ended = $Child.HasExited
        $reading = $pipes[0].read -or $pipes[1].read
        if ($ended -and (-not $reading -or $idle.ElapsedMilliseconds -gt 1000 -or $late -gt 1MB)) { return }

        if ($ended) { $idle.Start() }
        if ($reading) {
            $tasks = [Threading.Tasks.Task[]]($pipes[0].read, $pipes[1].read, $writing -ne $null)
            [void][Threading.Tasks.Task]::WaitAny($tasks, 100)
        } else {
            [void]$Child.WaitForExit(100)
        }
        $idle.Stop()
        $length = (Read-Pipe $pipes[0]) + (Read-Pipe $pipes[1])
        if ($ended) { $late += $length }

        if ($length) { $held.Start() }
        if ($held.IsRunning -and ($held.ElapsedMilliseconds -ge $Hold -or $step.unsent.Length -gt 60000)) {
            Send-Frames
            $held.Reset()
        }
    }
}
